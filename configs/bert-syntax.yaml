# How much of a dependency tree does pretrained BERT hold? The probes of Hewitt and Manning (2019), fitted to
# all of UD English-EWT. Nothing is trained.
name: bert-syntax
models: [google-bert/bert-base-cased]
design: []
probes:
  Tree: {builtin: ud/en_ewt, kind: structural}
  Root: {builtin: ud/en_ewt, kind: depth}
probing: {layers: [7, last]}
