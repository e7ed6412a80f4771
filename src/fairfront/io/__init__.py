"""Tables, the store and the report's page. They take plain records, and know no model or front."""
