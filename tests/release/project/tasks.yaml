# The remaining tasks and kinds of probe, on random weights, with no checkpoint kept.
models:
  bert: {path: bert, init: random, config: {num_hidden_layers: 2}}
datasets:
  ratings: {path: ratings.csv, task: regression, weight: 0.5}
  utterances: {path: utterances.jsonl}
  texts: {path: texts.jsonl, task: masked_lm}
  placebo: {path: good.csv, shuffle_labels: true, tests: {other: red.csv}}
design: [placebo, ratings+utterances+texts]
seeds: [1, 2]
train: {examples: 16, steps: 6, batch_size: 8, learning_rate: 0.01, select: dev_loss, select_every: 3}
probes:
  Cat: {path: cat.csv, conditional: true, decodability: true}
  Tree: {path: trees.conllu, rank: 4}
  Depth: {path: trees.conllu, kind: depth, rank: 4}
  Edge: {path: trees.conllu, target: relation}
probing: {pooling: mean, l2: [0.01]}
keep_checkpoints: false
