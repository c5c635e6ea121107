"""Where galleries are kept: the tables, their migrations, and the two databases that can hold them."""
