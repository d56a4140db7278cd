"""The pretrained models that the tests use. `python -m tests.models` downloads them."""

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Only the configuration and the tokenizer of these: tests shrink them with `init: random`.
ROBERTA = "FacebookAI/roberta-base"
DISTILBERT = "distilbert/distilbert-base-uncased"

if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    text_files = ["*.json", "*.txt", "*.jinja"]
    for name in (TINY_BERT, DISTILGPT2, SMOLLM):
        snapshot_download(name, allow_patterns=[*text_files, "model.safetensors"], ignore_patterns="*/*")
    for name in (ROBERTA, DISTILBERT):
        snapshot_download(name, allow_patterns=text_files, ignore_patterns="*/*")
