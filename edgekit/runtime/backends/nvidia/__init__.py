"""What the tensorrt and torch2trt backends share: CUDA, engines and their cache."""
