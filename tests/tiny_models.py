"""Language models with random weights, small enough to tune in a second and made without a download."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

WORDS = """It was cold mild warm outside climate summary The bakery florist café in Zürich McAllen USA floor
           city shop sign opened similar Write the day number remark A One Another"""
CONFIGS = {
    "t5": lambda **ids: transformers.T5Config(
        d_model=32, d_kv=16, d_ff=64, num_layers=1, num_heads=2, decoder_start_token_id=0, **ids
    ),
    "llama": lambda **ids: transformers.LlamaConfig(
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        initializer_range=0.2,
        **ids,
    ),
    "gpt2": lambda **ids: transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, initializer_range=0.2, **ids),
    "bart": lambda **ids: transformers.BartConfig(
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        init_std=0.2,
        **ids,
    ),
}


def make_tiny_model(folder, architecture="t5", seed=0):
    """Its tokenizer has every byte, so a word that it has not seen takes several tokens, and so does a Chinese character."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=["<pad>", "</s>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([f" {word}" for word in WORDS.split()], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(folder)
    config = CONFIGS[architecture](
        vocab_size=tokenizer.get_vocab_size(), pad_token_id=0, eos_token_id=1, bos_token_id=0
    )
    maker = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        maker.from_config(config).save_pretrained(folder)
    return str(folder)
