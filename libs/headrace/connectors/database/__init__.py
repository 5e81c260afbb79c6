"""What the connectors of SQL databases share. `engine.py` lists what an engine supplies."""
