"""HLO and its tokens: the verifier, ordering, dataflow, domains and layouts."""
