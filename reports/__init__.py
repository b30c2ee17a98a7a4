"""Views of a result: terminal text, JSON, Markdown, JUnit XML and HTML."""
