"""Saves an untrained Qwen2-Audio of 16 MB into the folder that is given. It counts sound's tokens, and says noise."""

import sys

import transformers as hf

SOUND = "<|audio_bos|><|AUDIO|><|audio_eos|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'audio' %}" + SOUND + "{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)

hf.set_seed(0)
words = hf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
words.add_tokens(SOUND.replace("><", "> <").split(), special_tokens=True)
features = hf.WhisperFeatureExtractor()
config = hf.Qwen2AudioConfig(
    audio_config={
        "num_mel_bins": features.feature_size,
        "d_model": 32,
        "encoder_layers": 1,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 64,
    },
    text_config={
        "model_type": "qwen2",
        "vocab_size": len(words),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "eos_token_id": words.eos_token_id,
    },
    audio_token_index=words.convert_tokens_to_ids("<|AUDIO|>"),
)
hf.Qwen2AudioForConditionalGeneration(config).save_pretrained(sys.argv[1])
hf.Qwen2AudioProcessor(features, words, chat_template=TEMPLATE).save_pretrained(sys.argv[1])
