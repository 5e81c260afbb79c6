"""Following PostgreSQL through logical decoding with pgoutput."""
