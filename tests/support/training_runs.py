"""Operations on run directories that several training tests need."""

import torch

from pursuit_training.artifacts import checkpoints
from pursuit_training.artifacts.run_directory import RunDirectory
from pursuit_training.plan import plan_run
from pursuit_training.run import train


def resume_run(run_directory, **options):
    return train(*plan_run(out=run_directory, resume=True, **options), resume=True)


def get_newest_checkpoint(run_directory):
    return checkpoints.list_checkpoints(RunDirectory(run_directory))[-1]


def read_newest_checkpoint(run_directory):
    return torch.load(get_newest_checkpoint(run_directory), weights_only=True)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
