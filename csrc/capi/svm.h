/* LIBSVM's C interface, as widemargin provides it. docs/c-library.md says what differs.
 *
 * This is the layout of libsvm.so.4. Define LIBSVM_VERSION as 324 first for that of libsvm.so.3. */
#ifndef WIDEMARGIN_SVM_H
#define WIDEMARGIN_SVM_H

#ifndef LIBSVM_VERSION
#define LIBSVM_VERSION 337
#endif

#if !defined(WIDEMARGIN_BUILDS_LIBRARY)
#if defined(_WIN32)
#define SVM_API __declspec(dllimport)
#else
#define SVM_API
#endif
#elif defined(_WIN32)
#define SVM_API __declspec(dllexport)
#else
#define SVM_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

extern SVM_API int libsvm_version;

/* A row is an array of these by ascending index, which ends at the index -1. A value that is left out is zero. With a
 * precomputed kernel, item 0 has the row's number from 1, and item j its value against the row of number j. */
struct svm_node {
  int index;
  double value;
};

struct svm_problem {
  int l;     /* the number of rows */
  double* y; /* their labels, of which a classifier takes the whole part, or their targets */
  struct svm_node** x;
};

enum { C_SVC, NU_SVC, ONE_CLASS, EPSILON_SVR, NU_SVR };
enum { LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED };

/* A field that the model and its kernel do not use is never read. */
struct svm_parameter {
  int svm_type;
  int kernel_type;
  int degree;   /* POLY is (gamma x.z + coef0)^degree, */
  double gamma; /* RBF is exp(-gamma |x - z|^2), */
  double coef0; /* and SIGMOID is tanh(gamma x.z + coef0). */

  double cache_size; /* in MB */
  double eps;        /* the KKT violation that a fit must reach */
  double C;          /* the price of an error, unless the model is NU_SVC or ONE_CLASS */
  int nr_weight;     /* C_SVC multiplies the C of the class weight_label[i] by weight[i], for each i below this */
  int* weight_label;
  double* weight;
  double nu;       /* the least share of support vectors, in ONE_CLASS and the models with NU */
  double p;        /* the half-width of the tube of EPSILON_SVR */
  int shrinking;   /* 1 sets settled rows aside during a fit */
  int probability; /* 1 also fits what svm_predict_probability needs */
};

/* These fields are the whole model. They may be filled in by hand, and changed between calls. Pairs of classes run
 * (0, 1), (0, 2), ..., (1, 2), ..., and score positive for their first class. Each array is a block from malloc. */
struct svm_model {
  struct svm_parameter param;
  int nr_class;         /* 2 for a model without classes */
  int l;                /* the number of support vectors */
  struct svm_node** SV; /* those vectors, class by class */
  double** sv_coef;     /* a vector of class c has its coefficient against class o in the line o - (o > c) */
  double* rho;          /* what is taken off each pair's sum */
  double* probA;        /* each pair's sigmoid, or in probA[0] the scale of a regression's errors; or NULL */
  double* probB;
#if LIBSVM_VERSION >= 330
  double* prob_density_marks; /* ten scores, for the probabilities of ONE_CLASS; or NULL */
#endif
  int* sv_indices; /* each vector's place among the training rows, from 1; NULL in a loaded model */
  int* label;      /* of each class; NULL without classes */
  int* nSV;        /* the vectors of each class; NULL without classes */
  int free_sv;     /* 1 if the model owns its vectors, as one block at SV[0] */
};

/* The model points into the problem's rows, which must outlive it. If the problem cannot be trained on, the cause goes
 * to stderr, and the model predicts NaN and cannot be saved. NULL only if there is no memory even for that. */
SVM_API struct svm_model* svm_train(const struct svm_problem* prob, const struct svm_parameter* param);
/* Writes each row's prediction by a model that has not seen it, or NaN after an error. srand() decides the folds. */
SVM_API void svm_cross_validation(const struct svm_problem* prob, const struct svm_parameter* param, int nr_fold,
                                  double* target);
/* NULL, or what is wrong with the parameters. That text lasts until the thread calls this again. */
SVM_API const char* svm_check_parameter(const struct svm_problem* prob, const struct svm_parameter* param);

/* 0, or -1 and a message on stderr. */
SVM_API int svm_save_model(const char* model_file_name, const struct svm_model* model);
/* NULL and a message on stderr, unless the file is a whole model. */
SVM_API struct svm_model* svm_load_model(const char* model_file_name);

SVM_API int svm_get_svm_type(const struct svm_model* model);
SVM_API int svm_get_nr_class(const struct svm_model* model);
SVM_API int svm_get_nr_sv(const struct svm_model* model);
/* These two write nothing if the model lacks the array. */
SVM_API void svm_get_labels(const struct svm_model* model, int* label);
SVM_API void svm_get_sv_indices(const struct svm_model* model, int* sv_indices);
/* The scale of the Laplace distribution of a regression's errors, or 0 if the model has none. */
SVM_API double svm_get_svr_probability(const struct svm_model* model);
SVM_API int svm_check_probability_model(const struct svm_model* model);

/* The label, a regression's value, or +1 and -1 for an inlier and an outlier. Threads may share a model. */
SVM_API double svm_predict(const struct svm_model* model, const struct svm_node* x);
/* The same, and it writes the score of each pair, or the one score of a model without classes. */
SVM_API double svm_predict_values(const struct svm_model* model, const struct svm_node* x, double* dec_values);
/* The most probable label, and it writes each class's probability. Without those, it is svm_predict. */
SVM_API double svm_predict_probability(const struct svm_model* model, const struct svm_node* x, double* prob_estimates);

/* Frees the model's arrays and sets them to NULL, so it may be called again. */
SVM_API void svm_free_model_content(struct svm_model* model_ptr);
/* Also frees the structure, and sets the pointer to NULL. */
SVM_API void svm_free_and_destroy_model(struct svm_model** model_ptr_ptr);
/* Frees weight_label and weight. */
SVM_API void svm_destroy_param(struct svm_parameter* param);

/* Who gets each fit's summary and warnings. NULL stands for stdout. */
SVM_API void svm_set_print_string_function(void (*print_func)(const char*));

#ifdef __cplusplus
}
#endif

#endif
