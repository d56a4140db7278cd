# No probe here fits anything, so each ignores the `l2`, `pooling` and `layers` that it is given.
models: {llama: llama}
datasets:
  chats: {path: chats.jsonl}
  answers: {path: answers.jsonl}
  texts: {path: texts.jsonl}
design: [chats, answers, chats+answers+texts]
seeds: [1]
train: {epochs: 1, batch_size: 8, learning_rate: 0.01, lora: {rank: 2}}
probes:
  Chats: {path: other-chats.jsonl}
  Answers: {path: other-answers.jsonl, l2: [0.5], pooling: last}
  Pairs: {path: pairs.jsonl}
  Questions: {path: questions.jsonl}
probing: {l2: [0.1, 1], pooling: mean, layers: [0, last]}
