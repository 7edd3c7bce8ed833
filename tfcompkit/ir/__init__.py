"""The intermediate representation: programs held in columns, their views, edits, builder and op facts."""
