// What other libraries call a Vision Transformer's tensors.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tacit {

// What comes before the network's own names, if this is the name of a class token or of a patch filter.
std::optional<std::string> vit_prefix_in(std::string_view name);

// timm's name for a tensor, or nothing if a plain ViT has no such layer. Where q, k and v are apart, their layers are
// "attn.q", "attn.k" and "attn.v".
std::optional<std::string> timm_name_of(std::string_view name);

// What a tensor reveals, such as "a distillation token", if it is the mark of a variant that tacit lacks. Else empty.
std::string_view vit_variant_with(std::string_view name);

}  // namespace tacit
