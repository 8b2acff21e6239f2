"""torchvision's classifiers and detectors, unmodified and with random weights."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torchvision import models
from torchvision.models import detection
from torchvision.ops import batched_nms

import supple

ANY_SIZE = [(2, 224, 224), (1, 161, 250), (3, 96, 80)]
FIXED_SIZE = [(2, 224, 224), (1, 224, 224), (3, 224, 224)]
FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x0_5", "squeezenet1_1"),
    *("swin_t", "swin_v2_t", "vgg11_bn", "vit_b_32", "wide_resnet50_2"),
]


def picture(*shape):
    coarse = F.interpolate(torch.rand(shape[0], 3, 12, 12), shape[1:], mode="bilinear")
    return coarse + torch.randn(coarse.shape) / 20


@torch.no_grad()
def enlivened(model, run):
    """As initialised, some layers give zeros, and the signal dies out through others."""
    for layer in model.eval().modules():
        if isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = None
    run(model)
    return model.eval()


def test_the_list_has_every_family():
    def family(name):
        return models.get_model_builder(name).__module__

    assert set(map(family, FAMILIES)) == set(map(family, models.list_models(models)))


@pytest.mark.full
@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_classifier(name):
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    model = enlivened(models.get_model(name, **options), lambda m: m(picture(4, 224, 224)))
    before, module = supple.stats().compilations, supple.compile(model)
    for shape in FIXED_SIZE if "vit" in name else ANY_SIZE:
        x = picture(*shape)
        got, want = module(x), model(x)
        error = (got - want).norm() / want.norm()
        print(f"{name} {shape}: {error:.1e}")
        assert error < 1e-4
    # Swin does not shift its windows along a side that one window covers.
    assert supple.stats().compilations == before + {"swin_t": 3, "swin_v2_t": 2}.get(name, 1)


@pytest.mark.parametrize("function", [batched_nms, lambda *x: torchvision.ops.batched_nms(*x)])
def test_batched_nms_needs_no_branch(function):
    before, module = supple.stats().compilations, supple.compile(function)
    for count in (50, 0, 1, 1000, 1001, 3000):
        corner = torch.rand(count, 2) * 100 - 30
        boxes = torch.cat([corner, corner + torch.rand(count, 2) * 60], 1)
        inputs = boxes, torch.rand(count), torch.randint(5, (count,)), 0.4
        assert torch.equal(module(*inputs), function(*inputs))
    assert supple.stats().compilations == before + 1


def assert_same_detections(got, want):
    """Scores that differ in their last bits may swap places, so each is looked for by its box."""
    assert got.keys() == want.keys()
    assert [(x.shape, x.dtype) for x in got.values()] == [(x.shape, x.dtype) for x in want.values()]
    torch.testing.assert_close(got["scores"], want["scores"], rtol=0, atol=2e-4)
    near = (got["boxes"][:, None] - want["boxes"]).abs().amax(2) < 0.05
    assert (near & (got["labels"][:, None] == want["labels"])).any(0).all()


def small_faster_rcnn(**options):
    return detection.fasterrcnn_mobilenet_v3_large_320_fpn(num_classes=5, **options)


def small_ssdlite(**options):
    return detection.ssdlite320_mobilenet_v3_large(num_classes=20, **options)


def faster_rcnn(**options):
    return detection.fasterrcnn_resnet50_fpn(min_size=320, max_size=512, **options)


def detector(build, threshold):
    images = [picture(1, *size)[0] for size in [(240, 320), (333, 200), (97, 400), (64, 64)]]
    model = build(weights_backbone=None)
    getattr(model, "roi_heads", model).score_thresh = threshold
    return enlivened(model, lambda m: m.backbone(m.transform(images)[0].tensors)), images


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("build", "threshold"),
    [
        (small_faster_rcnn, 0.001),
        (small_ssdlite, 0.001),
        *(full(faster_rcnn, threshold) for threshold in (0.001, 1.0)),
        *(full(detection.ssdlite320_mobilenet_v3_large, threshold) for threshold in (0.001, 1.0)),
    ],
)
@torch.no_grad()
def test_detector(build, threshold):
    model, images = detector(build, threshold)
    before, module = supple.stats().compilations, supple.compile(model)
    for image in images:
        (got,), (want,) = module([image]), model([image])
        assert len(want["boxes"]) >= 20 if threshold < 1 else len(want["boxes"]) == 0
        try:
            assert_same_detections(got, want)
        except AssertionError:
            # Among thousands of boxes, eager's own rounding may tip a near tie the wrong way.
            (exact,) = copy.deepcopy(model).double()([image.double()])
            assert_same_detections(got, {key: x.to(want[key]) for key, x in exact.items()})
    assert supple.stats().compilations == before + 1


@pytest.mark.full
@pytest.mark.parametrize("build", [small_faster_rcnn, small_ssdlite])
@torch.no_grad()
def test_accelerated_detector_takes_batches_and_finds_nothing_in_nan(build):
    model, images = detector(build, 0.001)
    supple.accelerate(model, fallback=False)
    blank = torch.full((3, 50, 70), torch.nan)
    for batch in (images[:2], images[2:], [blank, images[0]], [blank, blank]):
        for image, got, want in zip(batch, model(batch), model.forward(batch), strict=True):
            assert (len(want["boxes"]) == 0) == (image is blank)
            assert_same_detections(got, want)
