"""Programs that are a list of Ansor's steps, as lifted logs hold them."""
