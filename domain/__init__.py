"""Events, settings, the catalogue, holds and errors."""
