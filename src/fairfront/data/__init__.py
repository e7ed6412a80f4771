"""Reading files, encoding tables and text, and giving rows their roles."""
