"""A language model that writes new text, or rewrites a given one, under a mark."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    LogitsProcessor,
)

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.pretrained import USUAL_CONTEXT, fetch, frozen, require_tokens
from dye4ai_proxy.watermark.text import Scheme, Tokenizer
from dye4ai_proxy.watermark.text.processors import GreenBias, Sampler, Sampling, processor
from dye4ai_proxy.watermark.text.tokens import plain
from dye4ai_proxy.watermark.text.windowed import GreenList

MAX_REWRITTEN_TOKENS = 2000
_REWRITE = "Rewrite this text in other words. Keep every fact. Give the new text alone.\n\n{}"


@dataclass(frozen=True)
class Writer:
    network: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str) -> Self:
        has_encoder = fetch(AutoConfig, name).is_encoder_decoder
        tokenizer = fetch(AutoTokenizer, name, padding_side="right" if has_encoder else "left")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        kind = AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM
        return cls(frozen(kind, name), tokenizer)

    @cached_property
    def reader(self) -> Tokenizer:
        """The tokenizer as a detector sees it."""
        return Tokenizer(self.tokenizer.backend_tokenizer.to_str())

    def generate(
        self,
        prompts: Sequence[str],
        scheme: Scheme | None,
        max_tokens: int = 200,
        sampling: Sampling | None = None,
        **options: Any,
    ) -> list[str]:
        """Continue each prompt, or answer it if this is a chat model."""
        sampling = sampling or Sampling()
        steps: list[LogitsProcessor] = [Sampler(None, sampling)]
        if isinstance(scheme, GreenList):
            steps.insert(0, GreenBias(scheme))
        elif scheme:
            steps = [processor(scheme, sampling)]
        return self.decode(self.run(prompts, steps, max_tokens, **options))

    def rewrite(
        self, texts: Sequence[str], scheme: Scheme | None, sampling: Sampling | None = None
    ) -> list[str]:
        if not self.tokenizer.chat_template:
            raise InputError(
                "This model has no chat template, so it cannot be asked to rewrite.",
                mend="Give --model an instruction-tuned chat model.",
            )
        lengths = [len(self.reader.encode(text)) for text in texts]
        if not 0 < min(lengths) <= max(lengths) <= MAX_REWRITTEN_TOKENS:
            raise InputError(
                f"A text to rewrite has 1 to {MAX_REWRITTEN_TOKENS:,} tokens, "
                f"and this one has {min(lengths) and max(lengths):,}.",
                mend="Check the file, and split it if it is long.",
            )
        prompts = [_REWRITE.format(plain(text)) for text in texts]
        return self.generate(prompts, scheme, max(lengths) * 3 // 2 + 16, sampling)

    def run(
        self,
        prompts: Sequence[str],
        steps: Sequence[LogitsProcessor],
        max_tokens: int,
        **options: Any,
    ) -> torch.Tensor:
        """Return the new tokens: at each step, the likeliest after `steps`."""
        config = self.network.config
        if is_chat := bool(self.tokenizer.chat_template):
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = self.tokenizer.apply_chat_template(
                chats, tokenize=False, add_generation_prompt=True
            )
        batch = self.tokenizer(
            list(prompts), add_special_tokens=not is_chat, padding=True, return_tensors="pt"
        ).to(self.network.device)
        require_tokens(batch)
        length = batch.input_ids.shape[1]
        needed = max(length, max_tokens) if config.is_encoder_decoder else length + max_tokens
        context = getattr(config.get_text_config(), "max_position_embeddings", USUAL_CONTEXT)
        if needed > context:
            raise InputError(
                f"Prompt and answer need {needed:,} tokens, and the model holds {context:,}.",
                mend="Shorten the prompt, or lower --max-tokens.",
            )
        output: torch.Tensor = self.network.generate(
            input_ids=batch.input_ids,
            attention_mask=batch.attention_mask,
            logits_processor=list(steps),
            max_new_tokens=max_tokens,
            do_sample=False,
            num_beams=1,
            pad_token_id=self.tokenizer.pad_token_id,
            **options,
        )
        return output[:, 1 if config.is_encoder_decoder else length :]

    def decode(self, tokens: torch.Tensor) -> list[str]:
        # Tidied spaces would be read back as other tokens than the marked ones.
        texts = self.tokenizer.batch_decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return [text.strip() for text in texts]
