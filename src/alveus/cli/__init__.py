"""Options in, one workflow call, words out."""
