"""Words, tables, charts and pages. Nothing here measures or decides anything."""
