"""Tables, policies and the saved folder."""
