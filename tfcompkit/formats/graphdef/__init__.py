"""TensorFlow's GraphDef, and the MetaGraphDef and SavedModel that hold one. `model` is the way in.

To bytes and messages:   `text`, `containers`, `schema`
From bytes to columns:   `wire`, `words`, `node_defs`, with `formats.numbering` to find what is alike
From columns to graphs:  `library` and `signatures` for each node's kind; `building`, `bodies`, `end_nodes`, `edges`
From graphs to ops:      `importer`, with `arguments`, `islands`, `ops`, `attributes`, `constants` and `locations`
And back:                `values`, `writer`
"""
