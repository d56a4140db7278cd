# A teacher, LoRA, probing steps and a custom probe. Two names hold what could be read as an amount or a stage.
models: {bert: bert}
datasets:
  good@2: {path: good.csv}
  red then blue: {path: red.csv}
  was: {path: was.csv}
design: [good@2+red then blue]
seeds: [1, 2]
train: {epochs: 2, batch_size: 16, learning_rate: 0.01}
variants:
  whole: {design: pairs}
  student: {train.distil: {teacher: whole, temperature: 2}}
  lora: {train.lora: {rank: 2}}
probes:
  Cat: {path: cat.csv}
  Length:
    path: big.csv
    function: length.py:score
    metrics: {length: {unit: norm}}
probing: {pooling: mean, l2: [0.01], steps: ["epoch:1", final]}
