"""Text from a model or a user, made fit to show."""


def one_line(text: str) -> str:
    """`text` with escapes for line breaks and other control codes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
