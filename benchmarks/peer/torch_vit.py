#!/usr/bin/env python3
"""What a user would run instead: the transformer workloads in tuned PyTorch, ONNX Runtime or OpenVINO.

    embed-vits14     DINOv2 ViT-S/14's features at 224 pixels
    finetune-vits14  one supervised AdamW step of the same network
    dino-vits16      one DINO step of ViT-S/16: 2 views of 224 pixels and 8 of 96, a teacher, 65,536 prototypes
    distill-r18      one step of ResNet-18 learning that frozen network's patch tokens, at 224 pixels

Prints one JSON line with the median images per second, on synthetic input. Needs torch, torchvision and timm.
`--runtime onnx` also needs onnxscript and onnxruntime, and `--runtime openvino` onnxscript and openvino.
"""

import argparse
import copy
import tempfile
from typing import Any

import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torch_speed import Step, Workloads, autocast, compiled, images, measure, parser_for


def dinov2_small(classes: int = 0) -> nn.Module:
    net: nn.Module = timm.create_model("vit_small_patch14_dinov2", img_size=224, num_classes=classes)
    return net


def exported(args: argparse.Namespace, net: nn.Module, x: Tensor) -> Step:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/vit.onnx"
        torch.onnx.export(net, (x,), path, input_names=["x"], verbose=False)
        if args.runtime == "onnx":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            session = onnxruntime.InferenceSession(path, options)
            return lambda: session.run(None, {"x": x.numpy()})
        import openvino

        hints = {
            "INFERENCE_PRECISION_HINT": "bf16" if args.precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_HYPER_THREADING": True,
        }
        model = openvino.Core().compile_model(path, "CPU", hints)
        return lambda: model(x.numpy())


def embed(args: argparse.Namespace, batch: int) -> Step:
    net, x = dinov2_small().eval(), torch.randn(batch, 3, 224, 224)
    if args.runtime != "torch":
        return exported(args, net, x)
    dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
    forward, x = compiled(args, net.to(dtype)), x.to(dtype)
    return torch.inference_mode()(lambda: forward(x))


def finetune(args: argparse.Namespace, batch: int) -> Step:
    net, x, labels = dinov2_small(10), torch.randn(batch, 3, 224, 224), torch.randint(10, (batch,))
    forward = compiled(args, net)
    optimiser = torch.optim.AdamW(net.parameters(), 1e-5, fused=True)

    def step() -> None:
        with autocast(args):
            loss = F.cross_entropy(forward(x), labels)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 3.0)
        optimiser.step()

    return step


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = timm.create_model("vit_small_patch16_224", num_classes=0, dynamic_img_size=True)
        layers = nn.Linear(384, 2048), nn.GELU(), nn.Linear(2048, 2048), nn.GELU(), nn.Linear(2048, 256)
        self.mlp = nn.Sequential(*layers)
        self.prototypes = nn.Parameter(torch.randn(65536, 256))

    def forward(self, *crops: Tensor) -> Tensor:
        features = torch.cat([self.trunk(x) for x in crops])
        return F.normalize(self.mlp(features)) @ F.normalize(self.prototypes).T


def dino(args: argparse.Namespace, batch: int) -> Step:
    student = Dino()
    teacher = copy.deepcopy(student).requires_grad_(False)
    teach, forward = compiled(args, teacher), compiled(args, student)
    large, small, centre = torch.randn(2 * batch, 3, 224, 224), torch.randn(8 * batch, 3, 96, 96), torch.zeros(65536)
    optimiser = torch.optim.AdamW(student.parameters(), 1e-4, fused=True)

    def step() -> None:
        with autocast(args):
            taught, said = teach(large).float(), forward(large, small).float()
        targets = ((taught - centre) / 0.04).softmax(1).chunk(2)
        guesses = (said / 0.1).log_softmax(1).chunk(10)
        pairs = [(t * g).sum(1).mean() for i, t in enumerate(targets) for j, g in enumerate(guesses) if i != j]
        optimiser.zero_grad()
        torch.autograd.backward(-torch.stack(pairs).mean())
        nn.utils.clip_grad_norm_(student.parameters(), 3.0)
        optimiser.step()
        with torch.no_grad():
            centre.lerp_(taught.mean(0), 0.1)
            torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 0.004)

    return step


def distill(args: argparse.Namespace, batch: int) -> Step:
    teacher: Any = dinov2_small().eval().requires_grad_(False)
    trunk = list(torchvision.models.resnet18().children())[:-2]
    student = nn.Sequential(*trunk, nn.Conv2d(512, 384, 1)).to(memory_format=torch.channels_last)
    teach, forward, x = compiled(args, teacher.forward_features), compiled(args, student), images(batch, 224)
    optimiser = torch.optim.AdamW(student.parameters(), 1e-3, fused=True)

    def step() -> None:
        with autocast(args):
            taught = teach(x)[:, 1:].reshape(-1, 16, 16, 384).permute(0, 3, 1, 2)
            loss = F.mse_loss(F.interpolate(forward(x), size=16, mode="bilinear"), taught)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(student.parameters(), 3.0)
        optimiser.step()

    return step


WORKLOADS: Workloads = {
    "embed-vits14": (32, embed),
    "finetune-vits14": (16, finetune),
    "dino-vits16": (8, dino),
    "distill-r18": (32, distill),
}


def main() -> None:
    parser = parser_for(WORKLOADS, __doc__)
    parser.add_argument("--runtime", choices=["torch", "onnx", "openvino"], default="torch")
    args = parser.parse_args()
    if args.runtime != "torch" and (args.workload != "embed-vits14" or args.device != "cpu"):
        parser.error(f"--runtime {args.runtime} times only embed-vits14, on the CPU")
    measure(WORKLOADS, args)


if __name__ == "__main__":
    main()
