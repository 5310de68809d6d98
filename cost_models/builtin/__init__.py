"""The built-in models. Only the registry imports them, and only when one is used."""
