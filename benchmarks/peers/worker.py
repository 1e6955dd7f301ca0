"""Times one peer in the peers' environment. Each line in is a job; each line out is its seconds.

The peers have random weights, since only their time is used.
"""

import json
import os
import sys
import time

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", HF_HUB_OFFLINE="1")


def ultralytics():
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model = YOLO("yolo26n-cls.yaml")
    return lambda paths: model.predict(paths, imgsz=224, batch=len(paths), verbose=False)


def efficientnet():
    import timm
    import torch
    from PIL import Image

    network = timm.create_model("tf_efficientnetv2_b3").eval()
    transform = timm.data.create_transform(224, crop_pct=1.0)

    @torch.inference_mode()
    def predict(paths):
        return network(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])).argmax(1)

    return predict


def main():
    results, sys.stdout = sys.stdout, sys.stderr
    predict = {"ultralytics": ultralytics, "efficientnet": efficientnet}[sys.argv[1]]()
    for line in sys.stdin:
        job = json.loads(line)
        paths, batch = job["paths"], job["batch"]
        start = time.perf_counter()
        for first in range(0, len(paths), batch):
            predict(paths[first : first + batch])
        print(time.perf_counter() - start, file=results, flush=True)


if __name__ == "__main__":
    main()
