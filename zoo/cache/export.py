"""Exports a model of the Hugging Face Hub to ONNX, in the layout that transformers.js loads.

Usage: python export.py RECIPE REPOSITORY REVISION FOLDER
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import transformers
from huggingface_hub import snapshot_download

BLOCK_SIZE = 32


def with_optimum(source, work, task):
    from optimum.exporters.onnx import main_export

    # The zoo checks every model itself.
    main_export(str(source), work, task=task, do_validation=False, library_name="transformers")
    names = ["model", "encoder_model", "decoder_model_merged"]
    return {name: onnx.load(work / f"{name}.onnx") for name in names if (work / f"{name}.onnx").exists()}


def in_four_bits(model):
    """Quantises the weights of every MatMul as onnx-community's model_q4.onnx does. The embedding stays float32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, block_size=BLOCK_SIZE, is_symmetric=True)
    quantizer.process()
    return {"model_q4": quantizer.model.model}


def llama_q4(source, work):
    return in_four_bits(with_optimum(source, work, "text-generation-with-past")["model"])


def llama_q4_gqa(source, work):
    """onnxruntime-genai's model builder writes GroupQueryAttention and ONNX Runtime's fused normalisations."""
    folders = ["--input", source, "--output", work, "--cache_dir", work / "cache"]
    options = [*folders, "--precision", "fp32", "--execution_provider", "cpu", "--extra_options", "hf_token=false"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
    return in_four_bits(onnx.load(work / "model.onnx"))


def detr(source, work):
    """DETR's backbone comes from timm, which needs torchvision. The same weights fit transformers' own ResNet."""
    from safetensors.torch import load_file

    def renamed(key):
        prefix, found, rest = key.partition("conv_encoder.model.")
        if not found:
            return key
        for pattern, replacement in [
            (r"^conv1", "embedder.embedder.convolution"),
            (r"^bn1", "embedder.embedder.normalization"),
            (r"^layer(\d)\.", lambda match: f"encoder.stages.{int(match[1]) - 1}.layers."),
            (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
            (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
            (r"downsample\.0", "shortcut.convolution"),
            (r"downsample\.1", "shortcut.normalization"),
        ]:
            rest = re.sub(pattern, replacement, rest)
        return prefix + found + rest

    settings = json.loads((source / "config.json").read_text())
    backbone = transformers.ResNetConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    settings.update(use_timm_backbone=False, use_pretrained_backbone=False, backbone=None, backbone_config=backbone)
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(**settings))
    weights = load_file(source / "model.safetensors")
    model.load_state_dict({renamed(key): value for key, value in weights.items() if "num_batches_tracked" not in key})
    model.save_pretrained(work / "source")
    return with_optimum(work / "source", work, "object-detection")


def write_tokenizer(source, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.save_pretrained(folder, save_jinja_files=False)
    if tokenizer.is_fast:
        return
    # wav2vec2 has a token for each letter, and no fast tokenizer to write tokenizer.json.
    from tokenizers import Tokenizer, decoders, models

    letters = Tokenizer(models.BPE(tokenizer.get_vocab(), [], unk_token=tokenizer.unk_token))
    letters.add_special_tokens(tokenizer.all_special_tokens)
    letters.decoder = decoders.CTC(tokenizer.pad_token, tokenizer.word_delimiter_token)
    letters.save(str(folder / "tokenizer.json"))


def write_configs(source, folder):
    """Old repositories leave settings to Python's defaults. Saving them anew spells those out for transformers.js."""
    transformers.AutoConfig.from_pretrained(source).to_json_file(folder / "config.json")
    if (source / "generation_config.json").exists():
        shutil.copyfile(source / "generation_config.json", folder / "generation_config.json")
    if (source / "tokenizer_config.json").exists():
        write_tokenizer(source, folder)
    if (source / "preprocessor_config.json").exists():
        is_sound = "sampling_rate" in json.loads((source / "preprocessor_config.json").read_text())
        processor = transformers.AutoFeatureExtractor if is_sound else transformers.AutoImageProcessor
        processor.from_pretrained(source).save_pretrained(folder)


def main(recipe, repository, revision, folder):
    wanted = ["*.json", "*.txt", "*.model", "model.safetensors"]
    source = Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    folder = Path(folder)
    work = folder / "work"
    work.mkdir()
    special = {"llama-q4": llama_q4, "llama-q4-gqa": llama_q4_gqa, "detr": detr}
    models = special[recipe](source, work) if recipe in special else with_optimum(source, work, recipe)
    shutil.rmtree(work)

    (folder / "onnx").mkdir()
    for name, model in models.items():
        onnx.save(model, folder / "onnx" / f"{name}.onnx")
    write_configs(source, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
