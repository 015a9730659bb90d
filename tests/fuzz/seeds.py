"""Writes small valid inputs for each parser, with the formats' own libraries: seeds.py FOLDER"""

import argparse
import collections
import io
import json
import pickle
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pillow_heif
import safetensors.numpy
import tifffile
import torch
import torchvision
from PIL import Image
from torchvision.models.resnet import BasicBlock

PARSERS = ("safetensors", "npy", "pickle", "idx", "weights", "pair-list", "pair", "rig")
PARSERS += ("weights-config", "table", "archive", "image")

TABLES = {
    "list": "train/001.jpg cat c1\ntrain/é b.png big dog c2\na.jpg -1\n",
    "ids": 'id,note,label,split\n1,"two\nlines",cat,train\n002,,dog,val\né b,,dog,test\n',
    "spaced": "3\nimage_id class_id path\n1 1 train/001.jpg\n2 1 train/002.jpg\n3 2 a.jpg\n",
    "one-hot": "file;a;b;c;is_valid\r\n001.jpg;1,0;0;0;False\r\n002.jpg;0;1;0;True\r\n",
    "flags": "!2!a..b!fold=0\nfold\tname\ta\tb\n0\ta.jpg\t1\t0\n1\ttrain\\002.jpg\t0\t1\n",
}


def onnx_like(name, array):
    """The fields that tacit reads back from its own ONNX files."""

    def field(number, contents):
        return bytes([number << 3 | 2, len(contents)]) + contents

    sizes = b"".join(bytes([8, size]) for size in array.shape)
    tensor = field(8, name.encode()) + b"\x10\x01" + sizes + field(9, array.tobytes())
    metadata = field(14, field(1, b"setting.arch") + field(2, b"resnet18"))
    return b"\x08\x07" + field(2, b"tacit") + metadata + field(7, field(5, tensor)) + field(8, b"\x10\x0d")


def npz(**arrays):
    """Without checksums, or damage would seldom get past the archive."""
    file = io.BytesIO()
    np.savez(file, **arrays)
    contents = file.getvalue()
    for entry in zipfile.ZipFile(file).infolist():
        contents = contents.replace(struct.pack("<I", entry.CRC), bytes(4))
    return contents


def write_pair_seeds(root):
    image, mask, flow = b"P6 4 4 255\n" + bytes(range(48)), npz(mask=np.ones((4, 4), bool)), np.ones((4, 4, 2), "f4")
    flo = b"PIEH" + struct.pack("<2i", 4, 4) + flow.tobytes()
    (root / "pair/plain").write_bytes(b"<next>".join([image, image, flo]))
    arrays = npz(flows=flow, flow_mask=np.ones((4, 4, 1), "u1"))
    (root / "pair/arrays").write_bytes(b"<next>".join([image, image, mask, image, arrays]))
    here = Path(__file__).resolve()
    (root / "pair-list/plain").write_text(f'# Any file that exists will do.\n"{here}" "{here}"\t"{here}"\r\n')
    figure = here.parents[1] / "data/stick-figure/figure"
    files = [figure.with_suffix(suffix).read_bytes() for suffix in (".obj", ".mhskel", ".mhw")]
    (root / "rig/figure").write_bytes(b"<next>".join(files))


def write_archive_seeds(folder):
    image = b"P5 2 2 255\n" + bytes(range(4))
    shard = {"0.pgm": image, "0.cls": b"1", "0.seg.pgm": image, "1.a.pgm": image, "1.json": b'{"label": 0}'}
    tree = {f"set/{split}/{name}/{'é' * 60}.pgm": image for split in ("train", "val2017") for name in "ab"}
    market = {f"{split}/0001_c1s1_000001_00.pgm": image for split in ("bounding_box_train", "gallery", "query")}
    for name, members, form in (
        ("shard", shard, tarfile.USTAR_FORMAT),
        ("pax", tree, tarfile.PAX_FORMAT),
        ("gnu", tree, tarfile.GNU_FORMAT),
    ):
        with tarfile.open(folder / name, "w", format=form) as tar:
            for path, contents in members.items():
                info = tarfile.TarInfo(path)
                info.size = len(contents)
                tar.addfile(info, io.BytesIO(contents))
        (folder / name).write_bytes((folder / name).read_bytes()[: tar.offset])  # Without the padding.
    for name, members, method in (("stored", market, zipfile.ZIP_STORED), ("deflated", tree, zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for path, contents in members.items():
                info = zipfile.ZipInfo(path)
                info.compress_type = method
                with archive.open(info, "w", force_zip64=name == "stored") as member:
                    member.write(contents)


def write_image_seeds(folder):
    deep = np.random.default_rng(0).integers(0, 4096, (10, 12, 5), np.uint16)
    rgb = Image.fromarray((deep[..., :3] >> 4).astype(np.uint8))
    upright = Image.Exif()
    upright[274] = 6
    for name in ("a.jpg", "a.png", "a.webp", "a.avif"):
        rgb.save(folder / name, exif=upright)
    for name in ("a.bmp", "a.ppm"):
        rgb.save(folder / name)
    rgb.quantize(8).save(folder / "a.gif", transparency=0, save_all=True, append_images=[rgb.rotate(180).quantize(8)])
    rgb.quantize(8).save(folder / "palette.tif", compression="tiff_lzw")
    for name in ("deep.png", "deep.pgm"):
        Image.fromarray(deep[..., 0]).save(folder / name)
    pillow_heif.from_pillow(rgb).save(folder / "a.heic", enc_params={"preset": "ultrafast"})
    planes, grey = deep.transpose(2, 0, 1), {"photometric": "minisblack"}
    tifffile.imwrite(folder / "samples.tif", deep, planarconfig="contig", rowsperstrip=4, byteorder=">", **grey)
    tiled = {"planarconfig": "separate", "tile": (16, 16), "compression": "zlib", "predictor": True}
    tifffile.imwrite(folder / "planes.tif", planes.astype("i2"), **tiled, **grey)
    tifffile.imwrite(folder / "imagej.tif", planes[:2], imagej=True, metadata={"axes": "CYX"})
    ome = {"axes": "CYX", "UUID": "urn:uuid:00000000-0000-0000-0000-000000000000"}
    tifffile.imwrite(folder / "ome.tif", planes[:2], ome=True, metadata=ome, **grey)
    no_data = (42113, "s", 0, "-9999", True)
    tifffile.imwrite(folder / "float.tif", deep[..., 0].astype("f4"), bigtiff=True, extratags=[no_data])
    tifffile.imwrite(folder / "alpha.tif", deep[..., :4], photometric="rgb", extrasamples=["unassalpha"])


def write_config_seeds(folder):
    index = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    mean, std = [0.5, 0.4, 0.3], [0.2, 0.2, 0.2]
    timm = {
        "architecture": "vit_small_patch16_224",
        "model_args": {"img_size": [32, 32], "depth": 2, "num_heads": 3, "act_layer": "gelu"},
        "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 0.9, "crop_mode": "squash", "mean": mean, "std": std},
    }
    arguments = {"model": "resnet18", "model_kwargs": {}, "input_size": [3, 64, 64], "mean": mean, "std": std}
    vit = {"model_type": "vit", "hidden_size": 8, "num_attention_heads": 2, "image_size": 32, "layer_norm_eps": 1e-6}
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 36}, "crop_size": 32}
    processor |= {"image_mean": mean, "image_std": std, "resample": 3, "rescale_factor": 1 / 255}
    solo = {"method": "byol", "backbone": {"name": "resnet18"}, "data": {"dataset": "cifar10"}}
    for name, files in {
        "timm": [timm, {}, index, {"arch": "resnet18", "version": 2, "args": arguments}],
        "vit": [vit, processor, index, {"hyper_parameters": solo}],
        "resnet": [{"model_type": "resnet", "layer_type": "basic"}, {}, index, {"cfg": {"LAST_STRIDE": 1}}],
    }.items():
        (folder / name).write_text("<next>".join(map(json.dumps, files)))


def whole_network():
    """A ResNet-18 of one channel to start with, so that most of its file is names and shapes."""
    net = torchvision.models.resnet18()
    net.conv1, net.bn1, net.inplanes = torch.nn.Conv2d(3, 1, 7, bias=False), torch.nn.BatchNorm2d(1), 1
    for stage in range(4):
        setattr(net, f"layer{stage + 1}", net._make_layer(BasicBlock, 1 << stage, 2, stride=2 if stage else 1))
    return {name: value for name, value in net.state_dict().items() if not name.startswith("fc.")}


def write_seeds(root):
    for parser in PARSERS:
        (root / parser).mkdir(parents=True, exist_ok=True)
    write_pair_seeds(root)
    write_archive_seeds(root / "archive")
    write_image_seeds(root / "image")
    write_config_seeds(root / "weights-config")
    for name, text in TABLES.items():
        (root / "table" / name).write_bytes(text.encode())
    grid = np.arange(12, dtype=np.float32).reshape(2, 3, 2, 1)
    arrays = {"f4": grid, "f2": grid.astype("f2"), "i8": np.array(3), "u1": grid.astype("u1"), "none": grid[:0]}

    safetensors.numpy.save_file(arrays, root / "safetensors/plain", {"format": "pt"})
    for name, array in (arrays | {"big": grid.astype(">f8"), "columns": np.asfortranarray(grid)}).items():
        np.save(root / "npy" / name, array)
    batch = {b"data": arrays["u1"], "labels": [1, -2, 2**40, 2**70], "more": (0.5, None, True, {7}, np.float32(1))}
    batch |= {"ordered": collections.OrderedDict(a=np.asfortranarray(grid)), "itself": batch}
    for protocol in (2, 3, 4, 5):
        (root / f"pickle/{protocol}").write_bytes(pickle.dumps(batch, protocol))
    (root / "idx/images").write_bytes(struct.pack(">4I", 0x803, 2, 3, 2) + bytes(range(12)))

    shared = torch.tensor(grid)
    tensors = {
        "module.conv1.weight": torch.nn.Parameter(shared),
        "module.layer1.0.conv1.weight": shared.transpose(0, 1)[1:],
        "module.layer1.0.bn1.weight": torch.ones(2, dtype=torch.bfloat16),
        "module.bn1.num_batches_tracked": torch.tensor(4),
    }
    checkpoint = {"epoch": 1, "state_dict": collections.OrderedDict(tensors), "optimizer": {0: [shared]}}
    torch.save(checkpoint, root / "weights/legacy", _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)  # Or damage would seldom get past the archive.
    torch.save(checkpoint, root / "weights/zip")
    torch.manual_seed(0)
    whole = whole_network()
    torch.save({"state_dict": whole}, root / "weights/whole-zip")
    vit = torchvision.models.VisionTransformer(4, 2, 1, 1, 2, 2).state_dict()
    torch.save({"teacher": vit, "args": argparse.Namespace(epochs=1)}, root / "weights/whole-vit")
    torch.serialization.set_crc32_options(True)
    torch.save(whole, root / "weights/whole-legacy", _use_new_zipfile_serialization=False)
    safetensors.numpy.save_file({name: w.numpy() for name, w in whole.items()}, root / "weights/whole-safetensors")
    tensorflow = {"conv0/W:0": grid.reshape(2, 2, 3, 1), "group0/block0/conv1_bn/variance/EMA": grid.ravel()}
    np.savez(root / "weights/stored", **tensorflow)
    np.savez_compressed(root / "weights/deflated", **tensorflow)
    hugging_face = {"resnet.encoder.stages.0.layers.0.layer.0.convolution.weight": grid}
    safetensors.numpy.save_file(hugging_face, root / "weights/hugging-face")
    (root / "weights/onnx").write_bytes(onnx_like("layer1.0.conv1.weight", grid))


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
