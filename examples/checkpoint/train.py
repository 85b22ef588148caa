"""Trains the classifier in TensorFlow, and saves it in saved/. Its output is committed, so you need not run this."""
import json
import pathlib

import numpy as np
import tensorflow as tf

here = pathlib.Path(__file__).parent
tf.random.set_seed(0)


class Dense(tf.Module):
    def __init__(self, inputs, outputs):
        self.kernel = tf.Variable(tf.random.normal([inputs, outputs]))
        self.bias = tf.Variable(tf.zeros([outputs]))

    def __call__(self, x):
        return x @ self.kernel + self.bias


hidden, output = Dense(2, 8), Dense(8, 2)
variables = hidden.trainable_variables + output.trainable_variables
points = tf.random.uniform([512, 2], -1.5, 1.5)
inside = tf.cast(tf.norm(points, axis=1) < 1, tf.int32)


def logits(x):
    return output(tf.tanh(hidden(x)))


@tf.function
def train():
    for _ in tf.range(2000):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(inside, logits(points)))
        for variable, gradient in zip(variables, tape.gradient(loss, variables)):
            variable.assign_sub(0.5 * gradient)


train()
tf.train.CheckpointManager(tf.train.Checkpoint(hidden=hidden, output=output), here / "saved", 1).save()

probes = [[0, 0], [0.7, 0.7], [-1.2, 0.9]]
(here / "points.json").write_text(json.dumps(probes) + "\n")
(here / "expected.json").write_text(json.dumps(tf.nn.softmax(logits(np.float32(probes))).numpy().tolist()) + "\n")
