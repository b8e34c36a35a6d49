"""The disk cache. Whatever is wrong with it costs only time.

`folder` holds the files and `records` the small ones. `packs` are weights, which processes map and so share.
`originals` are the files of a model, and `identity` spares both from being hashed again.
"""
