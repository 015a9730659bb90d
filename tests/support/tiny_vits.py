"""Very small Vision Transformers of the real libraries, in which every tensor matters."""

import timm
import torch
import transformers

PATCH, STORED = 4, 20  # A grid of 5 x 5.
DIM = 128  # Two heads of the usual width.


def drawn(net):
    torch.manual_seed(0)
    for name, tensor in net.named_parameters():
        gain = tensor.ndim == 1 and not name.endswith("bias")
        matrix = name.endswith("weight") and not gain
        tensor.data.normal_(float(gain), tensor[0].numel() ** -0.5 if matrix else 0.3)
    return net.eval().requires_grad_(False)


def of_transformers(kind, model="Model", **config):
    """`kind` is ViT, Dinov2 or Dinov2WithRegisters."""
    sizes = {"hidden_size": DIM, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": PATCH}
    config = getattr(transformers, f"{kind}Config")(**sizes | {"image_size": STORED, "intermediate_size": 96} | config)
    return drawn(getattr(transformers, kind + model)(config))


def class_token_of_transformers(net, images):
    options = {"interpolate_pos_encoding": True} if net.config.model_type == "vit" else {}
    return net.base_model(images, **options).last_hidden_state[:, 0]


TIMM_SIZES = {"embed_dim": DIM, "depth": 2, "num_heads": 2, "patch_size": PATCH, "img_size": STORED}


def of_timm(name="vit_small_patch16_224", **arguments):
    return drawn(timm.create_model(name, dynamic_img_size=True, **TIMM_SIZES | arguments))


def class_token_of_timm(net, images):
    return net.forward_features(images)[:, 0]
