.PHONY: chart api-reference
chart api-reference:
