# R's values for the tables that follow_up.py writes:  Rscript follow_up.R FOLDER
suppressMessages({library(survival); library(cmprsk); library(nlme); library(mice); library(riskRegression)})
folder <- commandArgs(TRUE)[1]
read <- function(name) read.csv(file.path(folder, paste0(name, ".csv")), stringsAsFactors = TRUE)
d <- read("patients"); held <- read("held_out"); horizon <- read("horizon")$horizon
d$event <- d$ending == 1
out <- list()
term <- function(fit, name, columns = 1:2) unname(summary(fit)$coefficients[name, columns])

out$cox <- term(coxph(Surv(years, event) ~ score + age + sex, d), "score", c(1, 3, 5))
out$cox_unadjusted <- term(coxph(Surv(years, event) ~ score, d), "score", c(1, 5))
out$logistic <- term(glm(sex ~ score + age, binomial, d, control = list(epsilon = 1e-12)), "score", c(1, 2, 4))
out$trend <- term(lm(score ~ grade + age + sex, d), "grade", c(1, 2, 4))
out$log_linear <- term(lm(log(upcr) ~ score + age + sex, d), "score", c(1, 2, 4))
out$subgroups <- c(term(coxph(Surv(years, event) ~ score:sex + age + sex, d), 3:4, c(1, 3)))
out$interaction <- term(coxph(Surv(years, event) ~ score * sex + age, d), "score:sexmale", 5)

km <- summary(survfit(Surv(years, event) ~ 1, d, conf.type = "log-log"), times = horizon)
out$kaplan_meier <- c(km$surv, km$lower, km$upper)
incidence <- timepoints(cuminc(d$years, d$ending), horizon)
out$incidence <- incidence$est[1]
spread <- exp(qnorm(0.975) * sqrt(incidence$var[1]) / ((1 - out$incidence) * -log(1 - out$incidence)))
out$incidence_limits <- 1 - (1 - out$incidence)^c(1 / spread, spread)

if (file.exists(file.path(folder, "values.csv"))) {
  long <- merge(read("values"), d[c("patient_id", "score", "age", "sex")])
  long$t <- long$day / 365.25
  control <- lmeControl(maxIter = 200, msMaxIter = 200, niterEM = 200, msTol = 1e-12, returnObject = TRUE)
  fit <- lme(egfr ~ (score + age + sex) * t, long, ~ t | patient_id, control = control)
  out$mixed <- unname(summary(fit)$tTable["score:t", 1:2])
}

# The held-out predictions are ours; what is made of them is R's.
both <- concordance(coxph(Surv(time, ending == 1) ~ combined, held), coxph(Surv(time, ending == 1) ~ clinical, held), timefix = FALSE)
margin <- function(variance) c(0, -1) * qnorm(0.975) * sqrt(c(variance))
out$c_index <- unname(coef(both)[1] + margin(vcov(both)[1, 1]))
out$c_gain <- unname(-diff(coef(both)) + margin(c(1, -1) %*% vcov(both) %*% c(1, -1)))
scored <- Score(list(held$probability), Hist(time, ending) ~ 1, held, times = horizon, cause = 1, null.model = FALSE)
out$auc <- scored$AUC$score$AUC
out$auc_low <- scored$AUC$score$lower
out$brier <- scored$Brier$score$Brier
out$calibration_slope <- unname(coef(coxph(Surv(time, ending == 1) ~ combined, held)))

z <- function(x) (x - mean(x)) / sqrt(mean((x - mean(x))^2))
terms <- cbind(z(d$age), z(as.numeric(d$sex)))
out$ridge_cox <- unname(coef(coxph(Surv(d$years, d$event) ~ ridge(terms, theta = 0.1, scale = FALSE))))
causes <- if (any(d$ending == 2)) CSC(Hist(years, ending) ~ age + sex, d) else coxph(Surv(years, event) ~ age + sex, d, x = TRUE)
out$absolute_risk <- c(predictRisk(causes, d[1:5, ], times = horizon, cause = 1))

d$hazard <- nelsonaalen(d, years, event)
completed <- mice(d[c("score", "patchy", "sex", "event", "hazard")], m = 100, maxit = 1, seed = 1, printFlag = FALSE)
fits <- lapply(complete(completed, "all"), function(own) coxph(Surv(d$years, event) ~ score + patchy + sex, own))
pooled <- summary(pool(as.mira(fits)))
out$imputed <- c(pooled$estimate[1], pooled$std.error[1])
rubin <- pool.scalar(c(1.0, 1.3, 0.8, 1.1, 1.6), c(0.20, 0.25, 0.22, 0.30, 0.21), n = 44, k = 4)
out$rubin <- c(rubin$qbar, rubin$t, rubin$df)

writeLines(jsonlite::toJSON(out, digits = 10, pretty = TRUE), file.path(folder, "follow_up.json"))
