"""DIRA on a budwood expert: its encoder and head as one torch module, and the result as a variant."""

import copy
import json

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn

from budwood.core.errors import EncoderError
from budwood.core.settings import Dira
from budwood.core.taps import Arrays, Indices, Pixels
from budwood.core.variants import Variant
from budwood.encoders.encoder import Encoder
from budwood.encoders.presets import IMPORTED
from budwood.experts.contract import Adaptable
from budwood.experts.imported import ImportedExpert
from budwood.experts.kernel import WIDTH, KernelExpert
from budwood.training import dira
from budwood.training.adaptors import device
from budwood.training.graphs import PLANS, Tapped, TapPlan, tapped_network

PREFIX = "tapped.network."
LEAST_AGREEMENT = 0.9  # the cosine between torch's late taps and the runtime's


class Headed(nn.Module):
    """From normalised images to an expert's logits. Only the encoder trains."""

    def __init__(self, tapped: Tapped, head: Adaptable) -> None:
        super().__init__()
        self.tapped, self.head = tapped, head

    def features(self, images: Tensor) -> Tensor:
        late = self.tapped.late(images)
        self.tapped.seen.clear()  # or it could not be copied
        return late

    def forward(self, images: Tensor) -> Tensor:
        late, head = self.features(images), self.head

        def constant(array: object) -> Tensor:
            return torch.tensor(np.asarray(array), dtype=late.dtype, device=late.device)

        if isinstance(head, KernelExpert):
            distances = torch.cdist(late - constant(head.centre), constant(head.anchors)) ** 2
            return torch.exp(-WIDTH / head.spread**2 * distances) @ constant(head.weights.T * head.sharpness)
        assert isinstance(head, ImportedExpert)
        named = [name is not None for name in head.classifier.names]
        rows = (late @ constant(head.classifier.head[named].T) / late[:, -1:]).log_softmax(1)
        columns = torch.tensor(head.columns, device=late.device)
        chances = late.new_zeros(len(late), len(head.classes)).index_add(1, columns, rows.exp())
        return (chances + 1e-30).log()


class Retraining:
    def __init__(self, encoder: Encoder, head: Adaptable, examples: Pixels | None, given: object = None) -> None:
        """`examples` are the expert's own pictures, unless they are what the network was trained on.

        `given` is the encoder's own network, where the caller still has it.
        """
        network = encoder.network()
        self._weights = {stored.name: onnx.numpy_helper.to_array(stored) for stored in network.graph.initializer}
        tapped = _in_torch(encoder, {entry.key: entry.value for entry in network.metadata_props}, given)
        tapped.network.load_state_dict({name: torch.tensor(w) for name, w in self._weights.items()}, strict=False)
        for name, weight in tapped.network.named_parameters():
            weight.requires_grad_(name in self._weights)
        self._module = Headed(tapped, head).to(device()).eval()
        probe = np.random.default_rng(0).integers(0, 256, (1, encoder.spec.size, encoder.spec.size, 3), np.uint8)
        with torch.no_grad():
            late = self._module.features(self._images(probe).to(device())).cpu().numpy()
            if np.vecdot(late, encoder.embed(probe).late)[0] < LEAST_AGREEMENT:
                raise EncoderError(f"timm cannot build {encoder.spec.repository} as this model has it, to retrain it.")
            if examples is not None:
                self._rebase(self._images(examples))

    def _images(self, pixels: Pixels) -> Tensor:
        return self._module.tapped.normalised(torch.tensor(pixels))

    def _rebase(self, images: Tensor) -> None:
        """Make the batch-norm statistics those of these images, leaving the network's answers as they are.

        DIRA renews the statistics, which helps only if they were the source's in the first place.
        """
        layers = [layer for layer in self._module.modules() if isinstance(layer, nn.BatchNorm2d)]
        found: dict[nn.Module, list[Tensor]] = {}

        def measure(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.setdefault(layer, []).append(torch.stack(torch.var_mean(inputs[0], (0, 2, 3))))

        hooks = [layer.register_forward_pre_hook(measure) for layer in layers]
        for batch in torch.split(images[:64], 32) if layers else ():
            self._module.features(batch.to(device()))
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            if layer in found and layer.running_mean is not None and layer.running_var is not None:
                variance, mean = torch.stack(found[layer]).mean(0)
                slope = layer.weight / (layer.running_var + layer.eps).sqrt()
                layer.bias.add_(slope * (mean - layer.running_mean))
                layer.weight.copy_(slope * (variance + layer.eps).sqrt())
                layer.running_mean.copy_(mean)
                layer.running_var.copy_(variance)

    def fisher(self, pixels: Pixels, labels: Indices) -> Arrays:
        found = dira.fisher(self._module, self._images(pixels), torch.tensor(labels))
        return {name.removeprefix(PREFIX): values.cpu().numpy() for name, values in found.items()}

    def rotation_head(self, pixels: Pixels) -> Arrays:
        head = dira.rotation_head(self._module, _features, self._images(pixels))
        return {name: values.cpu().numpy() for name, values in head.state_dict().items()}

    def adapt(self, pixels: Pixels, task: Indices | Arrays, importance: Arrays | None, settings: Dira) -> Variant:
        """`task` is the images' labels, or else a rotation head. With no importances the penalty is LwF's."""
        penalty: dira.Penalty = dira.Distillation(1.0 if settings.strength is None else settings.strength)
        if importance is not None:
            penalty = dira.Quadratic({PREFIX + n: torch.tensor(v) for n, v in importance.items()}, settings.strength)
        images, recipe = self._images(pixels), dira.Recipe(rate=settings.rate, epochs=settings.epochs)
        if isinstance(task, dict):
            head = nn.Linear(*task["weight"].T.shape)
            head.load_state_dict({name: torch.tensor(values) for name, values in task.items()})
            adapted = dira.adapt_unlabelled(self._module, _features, head, images, penalty=penalty, recipe=recipe)
        else:
            adapted = dira.adapt(self._module, images, torch.tensor(task), penalty=penalty, recipe=recipe)
        weights = {name.removeprefix(PREFIX): values.cpu().numpy() for name, values in adapted.state_dict().items()}
        return Variant({n: w for n, w in weights.items() if not np.array_equal(w, self._weights.get(n, w))})


def _features(module: nn.Module, images: Tensor) -> Tensor:
    assert isinstance(module, Headed)
    late = module.features(images)
    return late[:, :-1] / late[:, -1:] if isinstance(module.head, ImportedExpert) else late


def _in_torch(encoder: Encoder, metadata: dict[str, str], given: object) -> Tapped:
    """The encoder's structure; its weights have yet to be loaded."""
    spec = encoder.spec
    if given is not None:
        return Tapped(copy.deepcopy(given), TapPlan.of_classifier(given)).float().eval()
    if spec.preset:
        return tapped_network(spec, PLANS[spec.preset])
    if spec.name != IMPORTED or not timm.is_model(spec.repository):
        raise EncoderError(f"timm has no network {spec.repository!r}, so this model cannot be retrained.")
    network = timm.create_model(spec.repository, pretrained_cfg_overlay=json.loads(metadata["preprocessing"]))
    return Tapped(network, TapPlan.of_classifier(network)).eval()
