"""How every answer explains itself: the result protocol, `why`, stages, and the marks of a picture."""
