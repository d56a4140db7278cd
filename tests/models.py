"""The pretrained models that the tests use. `python -m tests.models` downloads them."""

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Only the configuration and the tokenizer of these: tests shrink them with `init: random`.
ROBERTA = "FacebookAI/roberta-base"
DISTILBERT = "distilbert/distilbert-base-uncased"

if __name__ == "__main__":
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    # Loading asks for each file by name, so it also works through a mirror that does not list a repository.
    for name in (TINY_BERT, DISTILGPT2, SMOLLM, ROBERTA, DISTILBERT):
        AutoConfig.from_pretrained(name)
        AutoTokenizer.from_pretrained(name)
    for name in (TINY_BERT, DISTILGPT2, SMOLLM):
        AutoModel.from_pretrained(name, use_safetensors=True)
