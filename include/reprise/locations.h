/* Makes each op a macro that labels what it records with the caller's file and line, for errors and
 * profiles. Define RP_NO_LOCATIONS to have the plain functions. */
#ifndef REPRISE_LOCATIONS_H
#define REPRISE_LOCATIONS_H

#include "reprise/backward.h"
#include "reprise/capture.h"
#include "reprise/collective.h"
#include "reprise/custom.h"
#include "reprise/nn.h"
#include "reprise/ops.h"
#include "reprise/optim.h"
#include "reprise/random.h"
#include "reprise/stream.h"

#ifndef RP_NO_LOCATIONS

#ifdef __FILE_NAME__
#define RP_FILE_NAME __FILE_NAME__
#else
#define RP_FILE_NAME __FILE__
#endif
#define RP_LOCATED(op, ...) rp_located((rp_##op)(__VA_ARGS__), #op, RP_FILE_NAME, __LINE__)

/* capture.h */
#define rp_capture_input(...) RP_LOCATED(capture_input, __VA_ARGS__)
#define rp_capture_scalar(...) RP_LOCATED(capture_scalar, __VA_ARGS__)
#define rp_capture_state(...) RP_LOCATED(capture_state, __VA_ARGS__)
#define rp_capture_state_filled(...) RP_LOCATED(capture_state_filled, __VA_ARGS__)
#define rp_grad(...) RP_LOCATED(grad, __VA_ARGS__)
#define rp_grads(...) RP_LOCATED(grads, __VA_ARGS__)

/* stream.h */
#define rp_keep(...) RP_LOCATED(keep, __VA_ARGS__)
#define rp_assign(...) RP_LOCATED(assign, __VA_ARGS__)

/* custom.h */
#define rp_custom(...) RP_LOCATED(custom, __VA_ARGS__)

/* collective.h */
#define rp_capture_communicator(...) RP_LOCATED(capture_communicator, __VA_ARGS__)
#define rp_all_reduce(...) RP_LOCATED(all_reduce, __VA_ARGS__)
#define rp_all_reduce_in_parts(...) RP_LOCATED(all_reduce_in_parts, __VA_ARGS__)
#define rp_all_reduce_many(...) RP_LOCATED(all_reduce_many, __VA_ARGS__)
#define rp_reduce_to(...) RP_LOCATED(reduce_to, __VA_ARGS__)
#define rp_gather_to(...) RP_LOCATED(gather_to, __VA_ARGS__)
#define rp_broadcast_from(...) RP_LOCATED(broadcast_from, __VA_ARGS__)
#define rp_scatter_from(...) RP_LOCATED(scatter_from, __VA_ARGS__)
#define rp_all_gather(...) RP_LOCATED(all_gather, __VA_ARGS__)
#define rp_reduce_scatter(...) RP_LOCATED(reduce_scatter, __VA_ARGS__)
#define rp_all_to_all(...) RP_LOCATED(all_to_all, __VA_ARGS__)
#define rp_scan_ranks(...) RP_LOCATED(scan_ranks, __VA_ARGS__)
#define rp_exclusive_scan_ranks(...) RP_LOCATED(exclusive_scan_ranks, __VA_ARGS__)
#define rp_send(...) RP_LOCATED(send, __VA_ARGS__)
#define rp_receive(...) RP_LOCATED(receive, __VA_ARGS__)
#define rp_barrier(...) RP_LOCATED(barrier, __VA_ARGS__)
#define rp_all_reduce_compressed(...) RP_LOCATED(all_reduce_compressed, __VA_ARGS__)

/* ops/create.h */
#define rp_constant(...) RP_LOCATED(constant, __VA_ARGS__)
#define rp_constant_integer(...) RP_LOCATED(constant_integer, __VA_ARGS__)
#define rp_constant_like(...) RP_LOCATED(constant_like, __VA_ARGS__)
#define rp_full(...) RP_LOCATED(full, __VA_ARGS__)
#define rp_zeros(...) RP_LOCATED(zeros, __VA_ARGS__)
#define rp_ones(...) RP_LOCATED(ones, __VA_ARGS__)
#define rp_full_like(...) RP_LOCATED(full_like, __VA_ARGS__)
#define rp_zeros_like(...) RP_LOCATED(zeros_like, __VA_ARGS__)
#define rp_ones_like(...) RP_LOCATED(ones_like, __VA_ARGS__)
#define rp_dim_value(...) RP_LOCATED(dim_value, __VA_ARGS__)
#define rp_arange(...) RP_LOCATED(arange, __VA_ARGS__)

/* ops/elementwise.h */
#define rp_cast(...) RP_LOCATED(cast, __VA_ARGS__)
#define rp_detach(...) RP_LOCATED(detach, __VA_ARGS__)
#define rp_neg(...) RP_LOCATED(neg, __VA_ARGS__)
#define rp_abs(...) RP_LOCATED(abs, __VA_ARGS__)
#define rp_sign(...) RP_LOCATED(sign, __VA_ARGS__)
#define rp_square(...) RP_LOCATED(square, __VA_ARGS__)
#define rp_floor(...) RP_LOCATED(floor, __VA_ARGS__)
#define rp_ceil(...) RP_LOCATED(ceil, __VA_ARGS__)
#define rp_trunc(...) RP_LOCATED(trunc, __VA_ARGS__)
#define rp_round(...) RP_LOCATED(round, __VA_ARGS__)
#define rp_add(...) RP_LOCATED(add, __VA_ARGS__)
#define rp_sub(...) RP_LOCATED(sub, __VA_ARGS__)
#define rp_mul(...) RP_LOCATED(mul, __VA_ARGS__)
#define rp_pow(...) RP_LOCATED(pow, __VA_ARGS__)
#define rp_maximum(...) RP_LOCATED(maximum, __VA_ARGS__)
#define rp_minimum(...) RP_LOCATED(minimum, __VA_ARGS__)
#define rp_clamp(...) RP_LOCATED(clamp, __VA_ARGS__)
#define rp_floor_divide(...) RP_LOCATED(floor_divide, __VA_ARGS__)
#define rp_remainder(...) RP_LOCATED(remainder, __VA_ARGS__)
#define rp_trunc_divide(...) RP_LOCATED(trunc_divide, __VA_ARGS__)
#define rp_fmod(...) RP_LOCATED(fmod, __VA_ARGS__)
#define rp_div(...) RP_LOCATED(div, __VA_ARGS__)
#define rp_reciprocal(...) RP_LOCATED(reciprocal, __VA_ARGS__)
#define rp_sqrt(...) RP_LOCATED(sqrt, __VA_ARGS__)
#define rp_rsqrt(...) RP_LOCATED(rsqrt, __VA_ARGS__)
#define rp_exp(...) RP_LOCATED(exp, __VA_ARGS__)
#define rp_expm1(...) RP_LOCATED(expm1, __VA_ARGS__)
#define rp_log(...) RP_LOCATED(log, __VA_ARGS__)
#define rp_log1p(...) RP_LOCATED(log1p, __VA_ARGS__)
#define rp_erf(...) RP_LOCATED(erf, __VA_ARGS__)
#define rp_sigmoid(...) RP_LOCATED(sigmoid, __VA_ARGS__)
#define rp_sin(...) RP_LOCATED(sin, __VA_ARGS__)
#define rp_cos(...) RP_LOCATED(cos, __VA_ARGS__)
#define rp_tan(...) RP_LOCATED(tan, __VA_ARGS__)
#define rp_asin(...) RP_LOCATED(asin, __VA_ARGS__)
#define rp_acos(...) RP_LOCATED(acos, __VA_ARGS__)
#define rp_atan(...) RP_LOCATED(atan, __VA_ARGS__)
#define rp_atan2(...) RP_LOCATED(atan2, __VA_ARGS__)
#define rp_sinh(...) RP_LOCATED(sinh, __VA_ARGS__)
#define rp_cosh(...) RP_LOCATED(cosh, __VA_ARGS__)
#define rp_tanh(...) RP_LOCATED(tanh, __VA_ARGS__)
#define rp_asinh(...) RP_LOCATED(asinh, __VA_ARGS__)
#define rp_acosh(...) RP_LOCATED(acosh, __VA_ARGS__)
#define rp_atanh(...) RP_LOCATED(atanh, __VA_ARGS__)
#define rp_add_scalar(...) RP_LOCATED(add_scalar, __VA_ARGS__)
#define rp_sub_scalar(...) RP_LOCATED(sub_scalar, __VA_ARGS__)
#define rp_mul_scalar(...) RP_LOCATED(mul_scalar, __VA_ARGS__)
#define rp_div_scalar(...) RP_LOCATED(div_scalar, __VA_ARGS__)
#define rp_pow_scalar(...) RP_LOCATED(pow_scalar, __VA_ARGS__)
#define rp_clamp_scalar(...) RP_LOCATED(clamp_scalar, __VA_ARGS__)
#define rp_eq(...) RP_LOCATED(eq, __VA_ARGS__)
#define rp_ne(...) RP_LOCATED(ne, __VA_ARGS__)
#define rp_lt(...) RP_LOCATED(lt, __VA_ARGS__)
#define rp_le(...) RP_LOCATED(le, __VA_ARGS__)
#define rp_gt(...) RP_LOCATED(gt, __VA_ARGS__)
#define rp_ge(...) RP_LOCATED(ge, __VA_ARGS__)
#define rp_isnan(...) RP_LOCATED(isnan, __VA_ARGS__)
#define rp_isinf(...) RP_LOCATED(isinf, __VA_ARGS__)
#define rp_isfinite(...) RP_LOCATED(isfinite, __VA_ARGS__)
#define rp_logical_not(...) RP_LOCATED(logical_not, __VA_ARGS__)
#define rp_logical_and(...) RP_LOCATED(logical_and, __VA_ARGS__)
#define rp_logical_or(...) RP_LOCATED(logical_or, __VA_ARGS__)
#define rp_logical_xor(...) RP_LOCATED(logical_xor, __VA_ARGS__)
#define rp_bitwise_not(...) RP_LOCATED(bitwise_not, __VA_ARGS__)
#define rp_bitwise_and(...) RP_LOCATED(bitwise_and, __VA_ARGS__)
#define rp_bitwise_or(...) RP_LOCATED(bitwise_or, __VA_ARGS__)
#define rp_bitwise_xor(...) RP_LOCATED(bitwise_xor, __VA_ARGS__)
#define rp_bitwise_left_shift(...) RP_LOCATED(bitwise_left_shift, __VA_ARGS__)
#define rp_bitwise_right_shift(...) RP_LOCATED(bitwise_right_shift, __VA_ARGS__)
#define rp_where(...) RP_LOCATED(where, __VA_ARGS__)
#define rp_masked_fill(...) RP_LOCATED(masked_fill, __VA_ARGS__)

/* ops/shape.h */
#define rp_reshape(...) RP_LOCATED(reshape, __VA_ARGS__)
#define rp_flatten(...) RP_LOCATED(flatten, __VA_ARGS__)
#define rp_squeeze(...) RP_LOCATED(squeeze, __VA_ARGS__)
#define rp_unsqueeze(...) RP_LOCATED(unsqueeze, __VA_ARGS__)
#define rp_permute(...) RP_LOCATED(permute, __VA_ARGS__)
#define rp_transpose(...) RP_LOCATED(transpose, __VA_ARGS__)
#define rp_expand(...) RP_LOCATED(expand, __VA_ARGS__)
#define rp_flip(...) RP_LOCATED(flip, __VA_ARGS__)
#define rp_repeat(...) RP_LOCATED(repeat, __VA_ARGS__)
#define rp_unfold(...) RP_LOCATED(unfold, __VA_ARGS__)
#define rp_slice(...) RP_LOCATED(slice, __VA_ARGS__)
#define rp_slice_assign(...) RP_LOCATED(slice_assign, __VA_ARGS__)
#define rp_narrow(...) RP_LOCATED(narrow, __VA_ARGS__)
#define rp_select(...) RP_LOCATED(select, __VA_ARGS__)
#define rp_pad(...) RP_LOCATED(pad, __VA_ARGS__)
#define rp_concat(...) RP_LOCATED(concat, __VA_ARGS__)
#define rp_stack(...) RP_LOCATED(stack, __VA_ARGS__)
#define rp_split(...) RP_LOCATED(split, __VA_ARGS__)
#define rp_chunk(...) RP_LOCATED(chunk, __VA_ARGS__)
#define rp_tril(...) RP_LOCATED(tril, __VA_ARGS__)
#define rp_triu(...) RP_LOCATED(triu, __VA_ARGS__)

/* ops/index.h */
#define rp_gather(...) RP_LOCATED(gather, __VA_ARGS__)
#define rp_scatter(...) RP_LOCATED(scatter, __VA_ARGS__)
#define rp_scatter_add(...) RP_LOCATED(scatter_add, __VA_ARGS__)
#define rp_scatter_reduce(...) RP_LOCATED(scatter_reduce, __VA_ARGS__)
#define rp_index_select(...) RP_LOCATED(index_select, __VA_ARGS__)
#define rp_index_reduce(...) RP_LOCATED(index_reduce, __VA_ARGS__)
#define rp_gather_nd(...) RP_LOCATED(gather_nd, __VA_ARGS__)
#define rp_scatter_nd(...) RP_LOCATED(scatter_nd, __VA_ARGS__)
#define rp_embedding(...) RP_LOCATED(embedding, __VA_ARGS__)
#define rp_one_hot(...) RP_LOCATED(one_hot, __VA_ARGS__)
#define rp_argsort(...) RP_LOCATED(argsort, __VA_ARGS__)
#define rp_sort(...) RP_LOCATED(sort, __VA_ARGS__)
#define rp_topk(...) RP_LOCATED(topk, __VA_ARGS__)

/* ops/reduce.h */
#define rp_sum(...) RP_LOCATED(sum, __VA_ARGS__)
#define rp_prod(...) RP_LOCATED(prod, __VA_ARGS__)
#define rp_mean(...) RP_LOCATED(mean, __VA_ARGS__)
#define rp_var(...) RP_LOCATED(var, __VA_ARGS__)
#define rp_std(...) RP_LOCATED(std, __VA_ARGS__)
#define rp_logsumexp(...) RP_LOCATED(logsumexp, __VA_ARGS__)
#define rp_amax(...) RP_LOCATED(amax, __VA_ARGS__)
#define rp_amin(...) RP_LOCATED(amin, __VA_ARGS__)
#define rp_argmax(...) RP_LOCATED(argmax, __VA_ARGS__)
#define rp_argmin(...) RP_LOCATED(argmin, __VA_ARGS__)
#define rp_any(...) RP_LOCATED(any, __VA_ARGS__)
#define rp_all(...) RP_LOCATED(all, __VA_ARGS__)
#define rp_cumsum(...) RP_LOCATED(cumsum, __VA_ARGS__)
#define rp_cumprod(...) RP_LOCATED(cumprod, __VA_ARGS__)
#define rp_cummax(...) RP_LOCATED(cummax, __VA_ARGS__)
#define rp_cummin(...) RP_LOCATED(cummin, __VA_ARGS__)
#define rp_matmul(...) RP_LOCATED(matmul, __VA_ARGS__)

/* random.h */
#define rp_random_bits(...) RP_LOCATED(random_bits, __VA_ARGS__)
#define rp_rand(...) RP_LOCATED(rand, __VA_ARGS__)
#define rp_randn(...) RP_LOCATED(randn, __VA_ARGS__)
#define rp_randint(...) RP_LOCATED(randint, __VA_ARGS__)
#define rp_bernoulli(...) RP_LOCATED(bernoulli, __VA_ARGS__)
#define rp_dropout(...) RP_LOCATED(dropout, __VA_ARGS__)

/* nn.h */
#define rp_relu(...) RP_LOCATED(relu, __VA_ARGS__)
#define rp_leaky_relu(...) RP_LOCATED(leaky_relu, __VA_ARGS__)
#define rp_gelu(...) RP_LOCATED(gelu, __VA_ARGS__)
#define rp_gelu_tanh(...) RP_LOCATED(gelu_tanh, __VA_ARGS__)
#define rp_silu(...) RP_LOCATED(silu, __VA_ARGS__)
#define rp_softmax(...) RP_LOCATED(softmax, __VA_ARGS__)
#define rp_log_softmax(...) RP_LOCATED(log_softmax, __VA_ARGS__)
#define rp_linear(...) RP_LOCATED(linear, __VA_ARGS__)
#define rp_layer_norm(...) RP_LOCATED(layer_norm, __VA_ARGS__)
#define rp_rms_norm(...) RP_LOCATED(rms_norm, __VA_ARGS__)
#define rp_group_norm(...) RP_LOCATED(group_norm, __VA_ARGS__)
#define rp_batch_norm(...) RP_LOCATED(batch_norm, __VA_ARGS__)
#define rp_attention(...) RP_LOCATED(attention, __VA_ARGS__)
#define rp_attention_scaled(...) RP_LOCATED(attention_scaled, __VA_ARGS__)
#define rp_conv(...) RP_LOCATED(conv, __VA_ARGS__)
#define rp_conv2d(...) RP_LOCATED(conv2d, __VA_ARGS__)
#define rp_conv_transpose(...) RP_LOCATED(conv_transpose, __VA_ARGS__)
#define rp_max_pool(...) RP_LOCATED(max_pool, __VA_ARGS__)
#define rp_avg_pool(...) RP_LOCATED(avg_pool, __VA_ARGS__)
#define rp_adaptive_max_pool(...) RP_LOCATED(adaptive_max_pool, __VA_ARGS__)
#define rp_adaptive_avg_pool(...) RP_LOCATED(adaptive_avg_pool, __VA_ARGS__)
#define rp_resize_nearest(...) RP_LOCATED(resize_nearest, __VA_ARGS__)
#define rp_resize_linear(...) RP_LOCATED(resize_linear, __VA_ARGS__)
#define rp_cross_entropy(...) RP_LOCATED(cross_entropy, __VA_ARGS__)
#define rp_cross_entropy_with(...) RP_LOCATED(cross_entropy_with, __VA_ARGS__)
#define rp_mse_loss(...) RP_LOCATED(mse_loss, __VA_ARGS__)
#define rp_binary_cross_entropy(...) RP_LOCATED(binary_cross_entropy, __VA_ARGS__)
#define rp_binary_cross_entropy_with_logits(...)                                                   \
    RP_LOCATED(binary_cross_entropy_with_logits, __VA_ARGS__)

/* optim.h */
#define rp_sgd(...) RP_LOCATED(sgd, __VA_ARGS__)
#define rp_adam(...) RP_LOCATED(adam, __VA_ARGS__)
#define rp_adamw(...) RP_LOCATED(adamw, __VA_ARGS__)
#define rp_sgd_apply(...) RP_LOCATED(sgd_apply, __VA_ARGS__)
#define rp_adam_apply(...) RP_LOCATED(adam_apply, __VA_ARGS__)
#define rp_adamw_apply(...) RP_LOCATED(adamw_apply, __VA_ARGS__)
#define rp_clip_grad_norm(...) RP_LOCATED(clip_grad_norm, __VA_ARGS__)

/* backward.h */
#define rp_custom_gradient(...) RP_LOCATED(custom_gradient, __VA_ARGS__)
#define rp_backpropagate(...) RP_LOCATED(backpropagate, __VA_ARGS__)
#define rp_relu_backward(...) RP_LOCATED(relu_backward, __VA_ARGS__)
#define rp_gelu_backward(...) RP_LOCATED(gelu_backward, __VA_ARGS__)
#define rp_gelu_tanh_backward(...) RP_LOCATED(gelu_tanh_backward, __VA_ARGS__)
#define rp_silu_backward(...) RP_LOCATED(silu_backward, __VA_ARGS__)
#define rp_softmax_backward(...) RP_LOCATED(softmax_backward, __VA_ARGS__)
#define rp_log_softmax_backward(...) RP_LOCATED(log_softmax_backward, __VA_ARGS__)
#define rp_layer_norm_backward(...) RP_LOCATED(layer_norm_backward, __VA_ARGS__)
#define rp_rms_norm_backward(...) RP_LOCATED(rms_norm_backward, __VA_ARGS__)
#define rp_cross_entropy_backward(...) RP_LOCATED(cross_entropy_backward, __VA_ARGS__)
#define rp_binary_cross_entropy_backward(...) RP_LOCATED(binary_cross_entropy_backward, __VA_ARGS__)
#define rp_binary_cross_entropy_with_logits_backward(...)                                          \
    RP_LOCATED(binary_cross_entropy_with_logits_backward, __VA_ARGS__)
#define rp_max_pool_backward(...) RP_LOCATED(max_pool_backward, __VA_ARGS__)

#endif
#endif
