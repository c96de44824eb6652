/* A program that uses LIBSVM's interface as real hosts do. test_c_program.py builds it for each library. */
#define _POSIX_C_SOURCE 200809L
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capi/svm.h"

#define CHECK(condition) check(condition, #condition, __LINE__)

enum { kRows = 1500, kThreads = 4 };

static struct svm_node nodes[kRows][4];
static struct svm_node* rows[kRows];
static double labels[kRows];
static const struct svm_problem problem = {kRows, labels, rows};
static _Thread_local char heard[4096];

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s does not hold\n", line, condition);
  exit(1);
}

static int is_close(double a, double b) { return fabs(a - b) <= 1e-12 * (1 + fabs(b)); }

static void listen_to(const char* text) { strncat(heard, text, sizeof heard - strlen(heard) - 1); }

/* Three classes that overlap, with explicit zeros. */
static void make_problem(void) {
  for (int i = 0; i < kRows; ++i) {
    labels[i] = 5 - 2 * (i % 3);
    nodes[i][0] = (struct svm_node){1, i % 3 + sin(i)};
    nodes[i][1] = (struct svm_node){2, i % 5 ? cos(7.0 * i) : 0};
    nodes[i][2] = (struct svm_node){9, sin(3.0 * i)};
    nodes[i][3].index = -1;
    rows[i] = nodes[i];
  }
}

/* The fields that a C-SVC with the RBF kernel does not use are left as rubbish. */
static struct svm_parameter rbf_parameters(void) {
  struct svm_parameter param;
  memset(&param, 0xff, sizeof param);
  param.svm_type = C_SVC;
  param.kernel_type = RBF;
  param.gamma = 0.5;
  param.cache_size = 10;
  param.eps = 1e-3;
  param.C = 2;
  param.nr_weight = 0;
  param.shrinking = 1;
  param.probability = 0;
  return param;
}

static void* copy_of(const void* items, size_t bytes) { return memcpy(malloc(bytes), items, bytes); }

/* f(x) = 2 K(a, x) - 3 K(b, x) - 0.5 with a = (1, 2) and b = (0, -1). */
static void build_by_hand(struct svm_model* model) {
  const struct svm_node vectors[] = {{1, 1}, {2, 2}, {-1, 0}, {2, -1}, {-1, 0}};
  memset(model, 0, sizeof *model);
  model->param = rbf_parameters();
  model->nr_class = 2;
  model->l = 2;
  model->SV = malloc(2 * sizeof *model->SV);
  model->SV[0] = copy_of(vectors, sizeof vectors);
  model->SV[1] = model->SV[0] + 3;
  model->sv_coef = malloc(sizeof *model->sv_coef);
  model->sv_coef[0] = copy_of((double[]){2, -3}, 2 * sizeof(double));
  model->rho = copy_of((double[]){0.5}, sizeof(double));
  model->label = copy_of((int[]){4, 6}, 2 * sizeof(int));
  model->nSV = copy_of((int[]){1, 1}, 2 * sizeof(int));
  model->free_sv = 1;
}

/* Of the row (1, 1, 0, 0, 1). */
static double score(const struct svm_model* model) {
  const struct svm_node x[] = {{1, 1}, {2, 1}, {3, 0}, {5, 1}, {-1, 0}};
  double value;
  const double label = svm_predict_values(model, x, &value);
  CHECK(label == model->label[value > 0 ? 0 : 1] && label == svm_predict(model, x));
  return value;
}

static void by_hand(void) {
  struct svm_model model;
  build_by_hand(&model);
  CHECK(is_close(score(&model), 2 * exp(-1) - 3 * exp(-3) - 0.5));
  model.rho[0] = 2;
  CHECK(is_close(score(&model), 2 * exp(-1) - 3 * exp(-3) - 2));
  model.sv_coef[0][1] = -7;
  CHECK(is_close(score(&model), 2 * exp(-1) - 7 * exp(-3) - 2));
  model.SV[1][0].value = 1;
  CHECK(is_close(score(&model), 2 * exp(-1) - 7 * exp(-1) - 2));
  model.param.gamma = 1;
  CHECK(is_close(score(&model), 2 * exp(-2) - 7 * exp(-2) - 2));
  model.param.kernel_type = LINEAR;
  model.label[1] = -8;
  CHECK(is_close(score(&model), 2 * 3 - 7 * 1 - 2));

  CHECK(svm_save_model("by_hand", &model) == 0);
  CHECK(svm_save_model("no/such/folder", &model) == -1);
  struct svm_model* loaded = svm_load_model("by_hand");
  CHECK(score(loaded) == score(&model));
  svm_free_model_content(loaded);
  svm_free_and_destroy_model(&loaded);
  CHECK(loaded == NULL);

  svm_free_model_content(&model);
  svm_free_model_content(&model);
  build_by_hand(&model); /* at the same address */
  CHECK(is_close(score(&model), 2 * exp(-1) - 3 * exp(-3) - 0.5));
  svm_free_model_content(&model);
}

/* Changes that a plain sum would miss: of every sign, and of two numbers for each other. */
static void check_edits(struct svm_model* model) {
  double before[3], after[3];
  svm_predict_values(model, model->SV[0], before);
  for (int s = 0; s < model->l; ++s) {
    model->sv_coef[0][s] *= -1;
    model->sv_coef[1][s] *= -1;
  }
  svm_predict_values(model, model->SV[0], after);
  CHECK(is_close(after[1] + model->rho[1], -(before[1] + model->rho[1])));
  for (int s = 0; s < model->l; s += 37) {
    const struct svm_node x[] = {model->SV[s][0], model->SV[s][1], model->SV[s][2], {-1, 0}};
    svm_predict_values(model, x, before);
    model->SV[s][0].value = x[2].value;
    model->SV[s][2].value = x[0].value;
    svm_predict_values(model, x, after);
    CHECK(x[0].value == x[2].value || memcmp(before, after, sizeof before) != 0);
  }
}

static void trained(void) {
  struct svm_parameter param = rbf_parameters();
  param.probability = 1;
  CHECK(svm_check_parameter(&problem, &param) == NULL);
  struct svm_model* model = svm_train(&problem, &param);
  CHECK(strstr(heard, "Total nSV") && !strstr(heard, "WARNING"));
  int classes[3], indices[kRows];
  svm_get_labels(model, classes);
  svm_get_sv_indices(model, indices);
  CHECK(svm_get_svm_type(model) == C_SVC && svm_get_nr_class(model) == 3 && svm_check_probability_model(model));
  CHECK(classes[0] == 5 && classes[1] == 3 && classes[2] == 1);
  for (int s = 0; s < svm_get_nr_sv(model); ++s) CHECK(model->SV[s] == rows[indices[s] - 1]);
  double chances[3], held_out[kRows];
  CHECK(svm_predict_probability(model, rows[0], chances) == 5 && is_close(chances[0] + chances[1] + chances[2], 1));
  check_edits(model);
  svm_free_and_destroy_model(&model);

  svm_cross_validation(&problem, &param, 3, held_out);
  int right = 0;
  for (int i = 0; i < kRows; ++i) right += held_out[i] == labels[i];
  CHECK(right > kRows / 2);

  param.svm_type = EPSILON_SVR;
  param.p = 0.1;
  model = svm_train(&problem, &param);
  CHECK(svm_get_svr_probability(model) > 0.1);
  svm_free_and_destroy_model(&model);

  param.svm_type = ONE_CLASS;
  param.nu = 0.001;
  CHECK((svm_check_parameter(&problem, &param) == NULL) == (libsvm_version >= 330));
  model = svm_train(&problem, &param);
  CHECK(svm_check_probability_model(model) == (libsvm_version >= 330));
  svm_free_and_destroy_model(&model);
}

static void failures(void) {
  struct svm_parameter param = rbf_parameters();
  param.eps = 1e-300;
  struct svm_model* model = svm_train(&(struct svm_problem){60, labels, rows}, &param);
  CHECK(strstr(heard, "WARNING: Solver stalled") != NULL);
  svm_free_and_destroy_model(&model);

  param = rbf_parameters();
  nodes[7][1].value = NAN;
  model = svm_train(&problem, &param);
  CHECK(strstr(heard, "Row 7 of the problem: a value is NaN") != NULL);
  CHECK(isnan(svm_predict(model, rows[0])) && svm_save_model("failed", model) == -1);
  svm_free_and_destroy_model(&model);

  param.weight = malloc(8);
  param.weight_label = malloc(4);
  svm_destroy_param(&param);
}

static double sum_of_scores(const struct svm_model* model) {
  double sum = 0, values[3];
  for (int i = 0; i < 200; ++i) sum += svm_predict_values(model, rows[i], values) + values[0] + values[2];
  return sum;
}

static void* train_and_compare(void* shared) {
  const struct svm_parameter param = rbf_parameters();
  struct svm_model* own = svm_train(&problem, &param);
  CHECK(sum_of_scores(own) == sum_of_scores(shared));
  svm_free_and_destroy_model(&own);
  return NULL;
}

static void with_threads(int forks) {
  const struct svm_parameter param = rbf_parameters();
  struct svm_model* shared = svm_train(&problem, &param);
  pthread_t threads[kThreads];
  for (int t = 0; t < kThreads; ++t) pthread_create(&threads[t], NULL, train_and_compare, shared);
  for (int k = 0; k < forks; ++k) {
    int status;
    if (fork() == 0) {
      alarm(60);
      train_and_compare(shared);
      _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
  }
  for (int t = 0; t < kThreads; ++t) pthread_join(threads[t], NULL);
  svm_free_and_destroy_model(&shared);
}

/* A line for each file, which says whether it is a model. One that is must predict, and be saved. */
static void load(char** paths) {
  for (; *paths; ++paths) {
    heard[0] = 0;
    struct svm_model* model = svm_load_model(*paths);
    printf("file %s\n", model ? "loads" : "is refused");
    CHECK(model || strstr(heard, *paths));
    if (!model) continue;
    double* values = malloc(sizeof(double) * model->nr_class * model->nr_class);
    svm_predict_values(model, rows[0], values);
    svm_predict_probability(model, rows[1], values);
    CHECK(svm_save_model("again", model) == 0);
    free(values);
    svm_free_and_destroy_model(&model);
  }
}

int main(int count, char** words) {
  CHECK(count > 1 && libsvm_version == LIBSVM_VERSION);
  CHECK(sizeof(struct svm_model) == (LIBSVM_VERSION >= 330 ? 192 : 184));
  setlocale(LC_ALL, "");
  make_problem();
  svm_set_print_string_function(listen_to);
  if (!strcmp(words[1], "by_hand")) by_hand();
  if (!strcmp(words[1], "trained")) trained();
  if (!strcmp(words[1], "failures")) failures();
  if (!strcmp(words[1], "threads")) with_threads(0);
  if (!strcmp(words[1], "forks")) with_threads(5);
  if (!strcmp(words[1], "load")) load(words + 2);
  printf("%s is done\n", words[1]);
  return 0;
}
