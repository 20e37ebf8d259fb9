"""Photos and texts as vectors.

`embedder` takes what the `cache` holds, and streams the rest through the encoder that `choosing` gives: the user's
own (`functions`), or a pretrained one (`vision`, `language`), which is described from its `model_files` alone and
loaded only when something has to be encoded. `legibility` tells whether a model can read the texts.
"""
