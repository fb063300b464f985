"""The pages for radiologists and administrators."""
