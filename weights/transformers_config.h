// How Hugging Face's transformers describes a model in its config.json.
#pragma once

#include "weights/json_config.h"
#include "weights/model_config.h"

namespace tacit {

// Those that it may write for any model, and that no image's features depend on.
inline constexpr std::string_view common_transformers_keys =
    "add_cross_attention architectures attn_implementation bad_words_ids begin_suppress_tokens bos_token_id "
    "chunk_size_feed_forward cross_attention_hidden_size decoder_start_token_id diversity_penalty do_sample dtype "
    "early_stopping encoder_no_repeat_ngram_size eos_token_id exponential_decay_length_penalty finetuning_task "
    "forced_bos_token_id forced_eos_token_id gradient_checkpointing id2label initializer_range is_decoder "
    "is_encoder_decoder label2id length_penalty max_length min_length model_type no_repeat_ngram_size num_beam_groups "
    "num_beams num_classes num_labels num_return_sequences out_features out_indices output_attentions "
    "output_hidden_states output_scores pad_token_id prefix problem_type remove_invalid_values repetition_penalty "
    "return_dict return_dict_in_generate sep_token_id stage_names suppress_tokens task_specific_params temperature "
    "tf_legacy_loss tie_encoder_decoder tie_word_embeddings tokenizer_class top_k top_p torch_dtype torchscript "
    "transformers_version typical_p use_bfloat16 use_cache";

// Of a ResNet or a ViT, without its preprocessing. It also takes a config that has no "model_type", whose other keys
// are then `unread`. Throws InputError for any key that tacit does not know, or cannot honour.
ModelConfig transformers_config(const JsonConfig& config);

}  // namespace tacit
