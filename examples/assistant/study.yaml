# `statevec plan` checks this study and tells its cost, and `statevec run` runs it.

# Small enough for a first run without a GPU. Effects differ between models: put yours here.
models: [HuggingFaceTB/SmolLM2-135M-Instruct]

datasets:
  # sft; 899 train, 100 dev
  chat:
    path: chat.json
    prompt: instruction
    completion: output
    pair: input
    task: sft
    held_out_examples: 0  # its held-out rows are scored once, by its probe
  # sft; 11,789 train, 1,295 dev
  requests:
    path: requests.tsv
    prompt: prompt
    completion: completion
    task: sft
    held_out_examples: 0  # its held-out rows are scored once, by its probe
  # sft; 1,793 train, 222 dev
  code:
    path: code.json
    prompt: instruction
    completion: output
    pair: input
    skip_bad_rows: true  # some rows cannot be used; `statevec plan` names them
    task: sft
    held_out_examples: 0  # its held-out rows are scored once, by its probe

base: [chat]  # the mix that you have, from which gains and limits are measured
search: {runs: 24}  # the most in all, with those that confirm the best mixture
train:  # effects depend on the recipe, so make this one like your real run's
  tokens: 14000  # every mixture trains on this many, so only its shares differ
  epochs: 1
  batch_size: 2
  lora: {rank: 8}
  learning_rate: 1.0e-3  # for so small a model; remove it with the model

probes:
  # what each dataset does to this one's task, on rows held out
  chat_held_out:
    path: chat.json
    prompt: instruction
    completion: output
    pair: input
    kind: loss
    sizes: {test: 60}
  # what each dataset does to this one's task, on rows held out
  requests_held_out:
    path: requests.tsv
    prompt: prompt
    completion: completion
    kind: generation
    check: exact  # exact, contains, number, choice, f1, {regex: PATTERN} or {function: file.py:name}
    max_new_tokens: 24  # room for any label; remove it for a model that reasons first
    sizes: {test: 60}
  # what each dataset does to this one's task, on rows held out
  code_held_out:
    path: code.json
    prompt: instruction
    completion: output
    pair: input
    skip_bad_rows: true  # some rows cannot be used; `statevec plan` names them
    kind: loss
    sizes: {test: 60}

aim:
  improve: {requests_held_out: 2, code_held_out: 0.05}  # gains of equal worth, in points or nats per token
  protect: {chat_held_out: 0.05}  # the most that each may worsen, in its own unit
