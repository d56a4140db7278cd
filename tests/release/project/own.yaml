# A checkpoint that another trainer made.
models: {bert: bert}
checkpoints: checkpoints.csv
probes:
  Cat: {path: cat.csv}
