"""GraphDef, MetaGraphDef and SavedModel: decoded, built into graphs as TensorFlow does, and imported as a program."""
