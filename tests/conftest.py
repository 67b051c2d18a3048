import torch

torch.set_num_threads(1)  # as in the commands that the tests start, so that results agree exactly
