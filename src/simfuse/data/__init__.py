"""What a model learns from: ids, the schema, events, histories and the catalogue."""
