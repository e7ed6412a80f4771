"""Encoding tables and text, and giving rows their roles."""
