r"""Tasks on images: each is one source of pictures combined with one corruption."""
