"""Tokenizers and tiny models."""

import os
import subprocess
import sys

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_DOWNLOAD = """
import sys, huggingface_hub
print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:] or ["config.json", "tokenizer*.json"]))
"""


def downloaded(name, *patterns):
    """In a process of its own, since all others are kept offline."""
    command, online = [sys.executable, "-c", _DOWNLOAD, name, *patterns], os.environ | {"HF_HUB_OFFLINE": "0"}
    return subprocess.run(command, env=online, capture_output=True, text=True).stdout.strip()


def write_chat_model(folder):
    """The chat model's tokenizer or, if that is not served, GPT-2's with a template; and a tiny model for it."""
    import transformers

    served = downloaded(CHAT_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(served or downloaded("openai-community/gpt2"))
    if not served:
        tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]})
        tokenizer.chat_template = CHATML
    tokenizer.save_pretrained(folder)
    tiny_llama(len(tokenizer)).save_pretrained(folder)
    return folder


def tiny_llama(words=64, **options):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=words, **sizes, **options))


def byte_tokenizer(template=None, specials=()):
    """A token for each byte."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    backend = Tokenizer(models.BPE({one: n for n, one in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", bos_token="<s>")
    tokenizer.add_tokens(sorted(specials), special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer
