"""The one fitted Model: ids, filters, fallbacks, frames, recent events and the model file."""
