"""Hugging Face classifiers are certified as `transformers.pipeline` serves them."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.optional import optional, torch
from tests.support import original, same_decisions

transformers, tokenizers, peft = map(optional, ["transformers", "tokenizers", "peft"])
WORDS = ["kind", "calm", "plain", "loud", "rude", "vile"]
VOCABULARY = {word: place for place, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "red", "blue", "so", *WORDS])}
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}


def tokenizer(**options):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(VOCABULARY, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(single="[CLS] $A", special_tokens=[("[CLS]", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]", **options)


def posts(seed, lead=3):
    random = np.random.default_rng(seed)
    team = random.choice(["red", "blue"], 300)
    y = (random.random(300) < np.where(team == "red", 0.7, 0.3)) * 1
    tones = random.binomial(5, np.where(y, 0.65, 0.35)[:, None], (300, 3))
    texts = [
        f"{'so ' * random.integers(lead)}{own} {' '.join(np.take(WORDS, tone))} p{seed}x{row}"
        for row, (own, tone) in enumerate(zip(team, tones))
    ]
    return ff.Rows(pd.Series(texts), y, team)


TRAINING, VALIDATION, NEW = map(posts, (0, 1, 2))


def trained(model, labels=TRAINING.y):
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 0.01)
    batch = tokenizer()(list(TRAINING.X), padding=True, return_tensors="pt")
    for _ in range(25):
        optimizer.zero_grad()
        model(**batch, labels=torch.as_tensor(labels)).loss.backward()
        optimizer.step()
    return model.eval()


def bert(labels=TRAINING.y, **options):
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), initializer_range=0.1, **SIZES, **options)
    return trained(transformers.BertForSequenceClassification(config), labels)


def repaired(model, **options):
    options = {"tokenizer": tokenizer(), "parameters": "last", "validation": VALIDATION, "points": 3} | options
    return ff.repair(model, *TRAINING[:2], sensitive_features=TRAINING[2], constraints="demographic_parity", **options)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_the_exported_folder_serves_the_points_decisions_on_long_texts(threshold, tmp_path):
    point = repaired(bert(), tokenizer=tokenizer(model_max_length=200), threshold=threshold)[-1]
    point.export(tmp_path / "model")
    texts = list(posts(5, lead=260).X)
    answers = transformers.pipeline("text-classification", str(tmp_path / "model"))(texts, truncation=True)
    assert [int(answer["label"][-1]) for answer in answers] == point.predict(texts).tolist()
    assert json.loads((tmp_path / "model/decision.json").read_text())["max_length"] == 200
    with pytest.raises(ff.InputError, match="exists"):
        point.export(tmp_path / "model")


@pytest.mark.parametrize("wrapped", [lambda model: torch.compile(model, backend="eager"), torch.nn.DataParallel])
def test_a_compiled_or_parallel_model_is_read_by_its_configuration(wrapped, tmp_path):
    model = bert()
    point = repaired(wrapped(model))[-1]
    assert np.array_equal(point.predict(NEW.X), repaired(model)[-1].predict(NEW.X))
    point.export(tmp_path / "folder")
    assert (tmp_path / "folder/config.json").exists()

    model.config.problem_type = "multi_label_classification"
    with pytest.raises(ff.InputError, match="sigmoid head for each"):
        repaired(wrapped(model))


@pytest.mark.parametrize("parameters", ["last", "all"])
def test_a_lora_model_saves_its_repair(parameters, tmp_path):
    base = bert()
    model = trained(peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(r=2, target_modules=["query", "value"])))
    point = repaired(model, parameters=parameters)[-1]
    point.model.save_pretrained(tmp_path / "saved")
    if parameters == "last":
        served = peft.PeftModel.from_pretrained(copy.deepcopy(base), tmp_path / "saved")
    else:
        served = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "saved")
    point.verify(
        lambda X: served.eval()(**tokenizer()(list(X), padding=True, return_tensors="pt")).logits.argmax(1), NEW.X
    )
    point.export(tmp_path / "folder")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_exports_no_folder_that_would_round_the_decision(dtype, tmp_path):
    point = repaired(bert().to(dtype), threshold=0.3)[-1]
    with pytest.raises(ff.InputError, match="round the threshold"):
        point.export(tmp_path / "folder")
    point.model.save_pretrained(tmp_path / "saved")
    serve = transformers.pipeline("text-classification", str(tmp_path / "saved"), tokenizer=tokenizer(), top_k=None)
    positive = [next(own["score"] for own in row if own["label"] == "LABEL_1") for row in serve(list(NEW.X))]
    assert np.array_equal(np.array(positive) > point.threshold, point.predict(NEW.X))

    lora = trained(peft.get_peft_model(bert(), peft.LoraConfig(r=2, target_modules=["query"]))).to(dtype)
    with pytest.raises(ff.InputError, match="merging the adapter"):
        repaired(lora)[-1].export(tmp_path / "folder")
    assert not (tmp_path / "folder").exists()


def llama(**options):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(VOCABULARY), pad_token_id=0, initializer_range=0.3, **SIZES, **options
    )
    return trained(transformers.LlamaForSequenceClassification(config))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_model_that_was_cast_to_half_precision_is_loaded_with_the_very_same_scores(attention, tmp_path):
    front = repaired(llama(attn_implementation=attention).to(torch.bfloat16))
    front.save(tmp_path / "front")
    texts = posts(5, lead=40).X
    assert np.array_equal(ff.load(tmp_path / "front")[-1].decision_function(texts), front[-1].decision_function(texts))
    with pytest.raises(ff.InputError, match="rounded buffers"):
        front[-1].export(tmp_path / "folder")


def test_a_folder_keeps_the_attention_that_was_certified(tmp_path):
    repaired(llama(attn_implementation="eager"))[-1].export(tmp_path / "folder")
    served = transformers.pipeline("text-classification", str(tmp_path / "folder"))
    assert served.model.config._attn_implementation == "eager"


def test_a_model_fresh_from_mixed_precision_training_is_certified_as_it_is_saved():
    plain = bert()
    prepared = optional("accelerate").Accelerator(mixed_precision="bf16", cpu=True).prepare(copy.deepcopy(plain))
    optional("accelerate").state.AcceleratorState._reset_state(reset_partial_state=True)
    ours, expected = repaired(prepared)[-1], repaired(plain)[-1]
    assert np.array_equal(ours.decision_function(NEW.X), expected.decision_function(NEW.X))
    assert "forward" in vars(prepared) and "forward" not in vars(ours.model)


@pytest.mark.parametrize("parameters", ["last", "all"])
def test_a_model_is_repaired_after_gradient_checkpointing_and_whatever_the_callers_autocast(parameters):
    model = bert()
    model.gradient_checkpointing_enable()
    model.enable_input_require_grads()
    expected = repaired(model, parameters=parameters)[-1].decision_function(NEW.X)
    with torch.autocast("cpu", torch.bfloat16):
        assert np.array_equal(repaired(model, parameters=parameters)[-1].decision_function(NEW.X), expected)


@pytest.mark.parametrize("task", [None, "SEQ_CLS"])
def test_an_adapter_that_transformers_opened_is_served_whole(task, tmp_path):
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    bert().save_pretrained(tmp_path / "base")
    lora = peft.LoraConfig(r=2, target_modules=["query"], task_type=task)
    trained(peft.get_peft_model(load(tmp_path / "base"), lora)).save_pretrained(tmp_path / "adapter")
    point = repaired(load(tmp_path / "adapter"))[-1]
    point.model.save_pretrained(tmp_path / "saved")
    point.export(tmp_path / "folder")

    def probabilities(folder):
        logits = load(tmp_path / folder)(**tokenizer()(list(NEW.X), padding=True, return_tensors="pt")).logits
        return logits.softmax(1).detach().numpy()

    assert probabilities("saved") == pytest.approx(point.predict_proba(NEW.X), abs=1e-4)
    shutil.rmtree(tmp_path / "base")
    assert probabilities("folder") == pytest.approx(point.predict_proba(NEW.X), abs=1e-4)


def test_a_later_change_of_the_tokenizer_changes_no_point():
    own, texts = tokenizer(model_max_length=8), posts(5, lead=12).X
    point = repaired(bert(), tokenizer=own)[-1]
    before = point.decision_function(texts)
    own.truncation_side = own.padding_side = "left"
    assert np.array_equal(point.decision_function(texts), before)


def test_a_model_whose_first_logit_is_the_positive_label_is_told_how_to_say_so():
    names = {0: "toxic", 1: "fine"}
    model = bert(1 - TRAINING.y, id2label=names)
    with pytest.raises(ff.InputError, match="the names in its id2label"):
        repaired(model)
    assert any("'toxic' as 0, 'fine' as 1" in note for note in repaired(bert(id2label=names)).notes)

    training, validation = (rows._replace(y=np.where(rows.y, "toxic", "fine")) for rows in (TRAINING, VALIDATION))
    options = {"tokenizer": tokenizer(), "validation": validation, "pos_label": "toxic", "points": 2}
    front = ff.repair(model, *training[:2], sensitive_features=training[2], parameters="last", **options)
    assert original(front).audit.accuracy > 0.7 and not any("outputs are read" in note for note in front.notes)


def test_a_score_that_depends_on_the_padding_is_refused():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=len(VOCABULARY), n_embd=16, n_layer=1, n_head=1, pad_token_id=0)
    model = trained(transformers.GPT2ForSequenceClassification(config))
    with pytest.raises(ff.InputError, match=r"padding_side|beside other rows"):
        repaired(model, tokenizer=tokenizer(padding_side="left"))
    repaired(model)


def test_outputs_are_read_as_the_configuration_says():
    with pytest.raises(ff.InputError, match="one softmax"):
        repaired(bert(TRAINING.y * 2, num_labels=3), output_index=2)
    two_heads = np.column_stack([TRAINING[2] == "red", TRAINING.y]).astype("float32")
    model = bert(two_heads, problem_type="multi_label_classification")
    with pytest.raises(ff.InputError, match="sigmoid head for each"):
        repaired(model)

    batch = tokenizer()(list(NEW.X), padding=True, return_tensors="pt")
    point = repaired(model, output_index="LABEL_1", parameters=None)[-1]
    assert torch.equal(point.model(**batch).logits[:, 0], model(**batch).logits[:, 0])

    front = repaired(model, output_index=1, parameters="all", holdout=NEW)
    batch = tokenizer()(list(VALIDATION.X), padding=True, return_tensors="pt")
    changed = (front[-1].model(**batch).logits[:, 0] > 0) != (model(**batch).logits[:, 0] > 0)
    assert front.table.other_heads_changed.iloc[-1] == pytest.approx(changed.float().mean().item())


def test_a_decoders_top_label_is_the_decision_or_its_folder_is_refused(tmp_path):
    torch.manual_seed(0)
    shared = {"vocab_size": len(VOCABULARY), "pad_token_id": 0}
    model = transformers.GPT2ForSequenceClassification(
        transformers.GPT2Config(**shared, n_embd=16, n_layer=1, n_head=1)
    )
    point = repaired(trained(model), threshold=0.3)[-1]
    point.export(tmp_path / "model")
    answers = transformers.pipeline("text-classification", str(tmp_path / "model"))(list(NEW.X))
    assert [int(answer["label"][-1]) for answer in answers] == point.predict(NEW.X).tolist()

    model = transformers.LlamaForSequenceClassification(transformers.LlamaConfig(**shared, **SIZES))
    with pytest.raises(ff.InputError, match="no last bias"):
        repaired(trained(model), threshold=0.3)[-1].export(tmp_path / "other")


def test_roberta_reads_as_many_tokens_as_it_has_positions_for():
    config = transformers.RobertaConfig(vocab_size=len(VOCABULARY), max_position_embeddings=20, pad_token_id=0, **SIZES)
    point = repaired(trained(transformers.RobertaForSequenceClassification(config)))[-1]
    assert point.predictor.reader.max_length == 19 and len(point.predict(posts(5, lead=60).X)) == 300


def test_a_decoder_runs_its_body_about_once_for_each_row():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=len(VOCABULARY), n_embd=16, n_layer=1, n_head=1, pad_token_id=0)
    model, rows = trained(transformers.GPT2ForSequenceClassification(config)), []
    model.transformer.ln_f.register_forward_hook(lambda _, __, output: rows.append(len(output)))
    point = repaired(model, points=12)[-1]
    assert sum(rows) < 2 * (len(TRAINING.y) + len(VALIDATION.y))
    alone = [point.model(**tokenizer()([text], return_tensors="pt")).logits.argmax().item() for text in NEW.X]
    assert point.predict(NEW.X).tolist() == alone


def test_a_pipeline_is_repaired_as_it_serves():
    model, texts = bert(), list(posts(5, lead=12).X)
    served = transformers.pipeline("text-classification", model, tokenizer=tokenizer(), truncation=True, max_length=9)
    front = repaired(served, tokenizer=None)
    expected = [int(answer["label"][-1]) for answer in served(texts)]
    assert original(front).predict(texts).tolist() == expected
    assert ff.front_of([served], validation=VALIDATION)[0].predict(texts).tolist() == expected
    assert original(repaired(model)).predict(texts).tolist() != expected

    sigmoid = transformers.pipeline("text-classification", model, tokenizer=tokenizer(), function_to_apply="sigmoid")
    with pytest.raises(ff.InputError, match="applies a sigmoid"):
        repaired(sigmoid, tokenizer=None)


def test_a_datasets_dataset_gives_its_rows_in_its_own_order():
    def as_dataset(rows):
        backwards = {"text": list(rows.X)[::-1], "label": rows.y[::-1], "team": rows[2][::-1]}
        return optional("datasets").Dataset.from_dict(backwards).select(range(len(rows.y))[::-1])

    model, training, validation = bert(), as_dataset(TRAINING), as_dataset(VALIDATION)
    options = {"constraints": "demographic_parity", "tokenizer": tokenizer(), "parameters": "last", "points": 3}
    by_name = ff.repair(
        model, "text", "label", sensitive_features="team", data=training, validation=validation, **options
    )
    columns = [validation[name] for name in ("text", "label", "team")]
    by_column = ff.repair(
        model, training["text"], training["label"], sensitive_features=training["team"], validation=columns, **options
    )
    expected = repaired(model)
    assert same_decisions(expected, by_name, NEW.X) and same_decisions(expected, by_column, as_dataset(NEW)["text"])
    assert ff.audit(y_pred="label", sensitive_features="team", data=training).rows == len(training)


def test_a_decoder_without_a_pad_token_is_told_what_to_set():
    config = transformers.GPT2Config(vocab_size=len(VOCABULARY), n_embd=16, n_layer=1, n_head=1)
    with pytest.raises(ff.InputError, match=r"config\.pad_token_id"):
        repaired(transformers.GPT2ForSequenceClassification(config))
